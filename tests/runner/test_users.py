"""Callers without root's power to write anywhere."""

import json
import os
import subprocess
import sys

import pytest

from tests.support.agents import FINISH, START
from tests.support.ordinary_user import CHECKOUT, NOBODY, OrdinaryUser

SHOW_NATIVE_INSTRUCTIONS = 'for word; do case "$word" in */instructions.md) cat "$word" >&2;; esac; done'

DROP_ROOT_BETWEEN_RUNS = """
import os, sys
from harness import RunSpec, run
from tests.support.ordinary_user import _expose, _needed

folder, workdir, agent, uid = *sys.argv[1:4], int(sys.argv[4])
_expose(_needed(folder))
spec = RunSpec("claude-code", "Go.", workdir, executable=agent, instructions="Be brief.", timeout_seconds=60)
print(run(spec).raise_for_status().stderr.strip())
os.setgroups([])
os.setgid(uid)
os.setuid(uid)
print(run(spec).raise_for_status().stderr.strip())
"""


@pytest.fixture
def user(tmp_path):
    return OrdinaryUser(tmp_path)


@pytest.fixture
def temporary(tmp_path):
    folder = tmp_path / "tmp"
    folder.mkdir()
    folder.chmod(0o1777)
    return folder


@pytest.fixture
def run_as_user(user, stub, temporary):
    def run(*commands, **fields):
        agent = str(stub.executable(*commands, START, FINISH))
        spec = {"harness": "claude-code", "prompt": "Go.", "workdir": str(user.workdir), "executable": agent}
        done = user.harness(
            "run", "--spec", "-", "--json", input=json.dumps(spec | fields), env={"TMPDIR": str(temporary)}
        )
        assert done.stderr == ""
        return json.loads(done.stdout)

    return run


@pytest.mark.parametrize("home_mode", [0o755, 0o555], ids=["own-home", "read-only-home"])
def test_run_with_a_lease(user, run_as_user, home_mode):
    own = user.workdir / "CLAUDE.md"
    own.write_text("Mine.\n")
    os.chown(own, user.uid, user.gid)
    user.home.chmod(home_mode)

    result = run_as_user("id -u >&2", "cat CLAUDE.md >&2", instructions="Be brief.", instructions_via="file")

    assert (result["failure"], result["warnings"], result["tokens_in"]) == (None, [], 100)
    assert result["stderr"].startswith(f"{user.uid}\n")
    assert result["stderr"].index("Be brief.") < result["stderr"].index("Mine.")
    assert (os.listdir(user.workdir), own.read_text()) == (["CLAUDE.md"], "Mine.\n")


def test_native_instructions_need_no_writable_workdir(user, run_as_user):
    user.workdir.chmod(0o555)

    result = run_as_user(SHOW_NATIVE_INSTRUCTIONS, instructions="Be brief.")

    assert (result["failure"], result["stderr"]) == (None, "Be brief.")


def test_lease_in_a_read_only_workdir_names_its_cause_and_starts_nothing(user, run_as_user):
    own = user.workdir / "CLAUDE.md"
    own.write_text("Mine.\n")
    user.workdir.chmod(0o555)

    result = run_as_user(f"touch {user.home}/started", instructions="Be brief.", instructions_via="file")

    assert result["ok"] is False
    message = (result.get("error") or result["failure"])["message"]
    assert "Permission denied" in message and "CLAUDE.md" in message
    assert not (user.home / "started").exists()
    assert (os.listdir(user.workdir), own.read_text()) == (["CLAUDE.md"], "Mine.\n")
    assert run_as_user()["ok"]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can become another user")
def test_caller_that_gives_up_root_after_a_run_starts_no_agent_as_root(user, stub, temporary, tmp_path):
    agent = stub.executable('echo "$(id -u) $(id -G) $(grep ^Uid /proc/$PPID/status | cut -f2)" >&2', START, FINISH)
    program = [sys.executable, "-c", DROP_ROOT_BETWEEN_RUNS, tmp_path, user.workdir, agent, str(NOBODY)]
    env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "TMPDIR": str(temporary)}

    done = subprocess.run(
        ["unshare", "--mount", *program], cwd=CHECKOUT, env=env, capture_output=True, text=True, timeout=100
    )

    assert done.stderr == ""
    before, after = (line.split() for line in done.stdout.splitlines())
    assert before[0] == "0"
    assert after == [str(NOBODY)] * 3, "the agent's user, its groups, and its keeper's user"
