"""The examples of docs/workflows.md, as they are written."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.cli import harness

pytestmark = pytest.mark.real

ROOT = Path(__file__).parents[3]


def examples(language):
    return re.findall(f"```{language}\n(.*?)```", (ROOT / "docs/workflows.md").read_text(), re.S)


@pytest.fixture
def checkout(workdir):
    (workdir / "examples").symlink_to(ROOT / "examples")
    return workdir


def test_the_command(checkout):
    [line] = examples("sh")

    assert harness(*shlex.split(line)[1:], cwd=checkout).status == 0


@pytest.mark.parametrize(
    ("number", "expected"), [(1, "completed ['check', 'draft', 'files', 'final']\n"), (2, "completed\n")]
)
def test_the_calls(checkout, number, expected):
    code = examples("python")[number]

    assert subprocess.check_output([sys.executable, "-c", code], cwd=checkout, text=True, timeout=100) == expected


def test_the_program(project, checkout):
    project.program(examples("python")[0])

    result = harness("workflow", project.folder, "flow", "-h", "claude-code", "--rehearse", "--json", cwd=checkout).json

    assert (result["ok"], [step["phase"] for step in result["steps"]]) == (True, [None, "review", "review", None])
