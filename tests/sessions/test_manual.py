"""The Python examples of docs/sessions.md, as they are written."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.sessions.stubs import agent
from tests.support.agents import FINISH

pytestmark = pytest.mark.real

*LIVE, REHEARSED = re.findall("```python\n(.*?)```", (Path(__file__).parents[2] / "docs/sessions.md").read_text(), re.S)


def output_of(example, workdir):
    return subprocess.check_output([sys.executable, "-c", example], cwd=workdir, text=True, timeout=100)


def test_the_examples_with_a_stand_in(stub, workdir, tmp_path, monkeypatch):
    (tmp_path / "claude").symlink_to(agent(stub, FINISH, FINISH))
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)

    assert [output_of(example, workdir) for example in LIVE] == ["Done.\nDone.\n", "Done.\n"]


def test_the_rehearsal(workdir):
    assert output_of(REHEARSED, workdir) == "One. Two.\n"
