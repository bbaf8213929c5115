"""Claude Code grants bypass to an ordinary user and refuses it to root. harness passes on both."""

import json
import os
import subprocess
import sys

import pytest

from tests.support.ordinary_user import OrdinaryUser

pytestmark = pytest.mark.real

RUN_WITH_BYPASS = """
import json
from harness import RunSpec, run
from harness.rehearsal import Say, Shell, rehearse

spec = RunSpec("claude-code", "Write the file.", ".", permission_policy="bypass", timeout_seconds=90)
with rehearse(spec, [Shell("id -u > made.txt"), Say("Done.")]) as rehearsal:
    print(json.dumps(run(rehearsal.spec).to_dict()))
"""


def test_bypass_writes_a_file_as_an_ordinary_user(tmp_path):
    user = OrdinaryUser(tmp_path)

    done = user.python(RUN_WITH_BYPASS)

    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["failure"] is None
    assert (user.workdir / "made.txt").read_text() == f"{user.uid}\n"
    assert (user.workdir / "made.txt").stat().st_uid == user.uid


def test_bypass_as_root_is_a_permission_failure_with_the_reason(workdir):
    as_root = [] if os.geteuid() == 0 else ["unshare", "--map-root-user"]

    output = subprocess.check_output([*as_root, sys.executable, "-c", RUN_WITH_BYPASS], cwd=workdir, timeout=100)

    failure = json.loads(output)["failure"]
    assert failure["kind"] == "permission"
    assert "cannot be used with root" in failure["message"]
    assert list(workdir.iterdir()) == []
