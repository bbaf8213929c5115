"""The examples of docs/hosts.md, as they are written, with stand-ins for Claude Code on PATH."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.hosts.panes import pane_running
from tests.support.processes import wait_until

PAGE = (Path(__file__).parents[2] / "docs" / "hosts.md").read_text()
EXEC, COMMAND, SECRET, PREPARE = re.findall("```sh\n(.*?)```", PAGE, re.DOTALL)
[PYTHON] = re.findall("```python\n(.*?)```", PAGE, re.DOTALL)


@pytest.fixture
def install(stub, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.path.dirname(sys.executable)}", prepend=os.pathsep)
    return lambda name, *commands: (tmp_path / name).symlink_to(stub.executable(*commands))


def execute(*argv, cwd):
    return subprocess.run(argv, cwd=cwd, input="", stdout=subprocess.PIPE, text=True, timeout=100, check=True).stdout


@pytest.mark.real
@pytest.mark.parametrize(("example", "argv"), [(EXEC, "-- Fix the failing test.\n"), (COMMAND, "--model sonnet\n")])
def test_tmux_examples(install, workdir, example, argv):
    install("claude", '[ -t 0 ] && echo "$@" > draft && mv draft argv')
    with pane_running("sleep 100") as pane:
        install("tmux", f'exec {shlex.quote(shutil.which("tmux"))} -S {shlex.quote(pane.socket)} "$@"')
        execute("sh", "-c", example, cwd=workdir)

        wait_until((workdir / "argv").exists)
    assert (workdir / "argv").read_text() == argv


@pytest.mark.real
def test_the_example_for_a_secret_keeps_it_out_of_every_command_line(install, workdir):
    secret = os.urandom(16).hex()
    install("claude", 'echo "$TOKEN" > draft && mv draft seen', "exec sleep 60")
    (workdir / "private.json").write_text(json.dumps({"harness": "claude-code", "env": {"TOKEN": secret}}))
    with pane_running("sleep 100") as pane:
        install("tmux", f'exec {shlex.quote(shutil.which("tmux"))} -S {shlex.quote(pane.socket)} "$@"')
        execute("sh", "-c", SECRET, cwd=workdir)
        wait_until((workdir / "seen").exists)

        server = psutil.Process(int(pane.tmux("display-message", "-p", "#{pid}")))
        lines = [" ".join(each.as_dict(["cmdline"])["cmdline"]) for each in (server, *server.children(recursive=True))]
    assert (workdir / "seen").read_text() == f"{secret}\n"
    assert (any("private.json" in line for line in lines), secret in " ".join(lines)) == (True, False)


def test_prepare_example(install, workdir):
    install("claude", "cat CLAUDE.md")
    (workdir / "rules.md").write_text("Be brief.")

    assert "Be brief." in execute("sh", "-ec", f"{PREPARE}\n[ ! -e CLAUDE.md ]", cwd=workdir)


def test_python_example(install, workdir):
    install("claude", shlex.join(["exec", sys.executable, str(Path(__file__).with_name("composer.py"))]))

    assert "'Why does the build fail?'" in execute(sys.executable, "-c", PYTHON, cwd=workdir)
