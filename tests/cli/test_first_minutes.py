"""What a newcomer meets first: the set-up, the hints, and completion."""

import asyncio
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from harness import HarnessError, RunSpec, run
from harness.cli import commands
from harness.cli.completing import candidates
from harness.cli.dispatch import Folder
from tests.support.agents import result, say
from tests.support.cli import harness
from tests.support.ordinary_user import CHECKOUT

SCRIPT = Path(sys.prefix, "bin", "harness")


def shell(command, **options):
    return subprocess.run(["bash", "-c", command], capture_output=True, text=True, timeout=60, **options)


@pytest.mark.parametrize("typed", [SCRIPT, f"{sys.executable} -m harness", "'a link/harness'"])
def test_a_hint_works_as_printed_when_harness_is_not_on_path(typed, tmp_path):
    (tmp_path / "a link").mkdir()
    (tmp_path / "a link/harness").symlink_to(SCRIPT)
    options = {"cwd": tmp_path, "env": os.environ | {"PATH": "/usr/bin:/bin"}}

    hint = re.search("`(.*)`", shell(f"{typed} run Go.", **options).stderr)[1]

    assert "claude-code" in shell(f"{hint} --names", **options).stdout


@pytest.mark.parametrize(
    "words", ["verify codex", "list codex", "auth status", "run -h builtin Go.", "run -h codex Go."]
)
def test_no_command_hints_at_a_harness_that_is_not_on_path(words, tmp_path):
    env = {"PATH": "/usr/bin:/bin", "HOME": str(tmp_path)}

    said = shell(f"{SCRIPT} {words} 2>&1", cwd=tmp_path, env=env).stdout

    assert f"`{SCRIPT} " in said and "`harness " not in said


@pytest.mark.parametrize("words", ["run", "exec", "workflow", "agent run", "skill run"])
def test_help_has_each_flag_whole_in_a_narrow_terminal(words):
    shown = harness(*words.split(), "--help", env={"COLUMNS": "60"}).stdout

    assert {"--endpoint-max-output-tokens", "--no-endpoint-pin-model", "--permission-policy"} <= set(shown.split())
    assert shown.index("Most used:") < shown.index("Endpoint:")


def test_a_hint_is_short_when_harness_is_on_path():
    assert "`harness list`" in shell("harness run Go.", env=os.environ | {"PATH": f"{SCRIPT.parent}:/bin"}).stderr


def test_the_hint_to_sign_in_finds_a_cli_that_harness_installed(tmp_path):
    (programs := tmp_path / "my data/bin").mkdir(parents=True)
    (programs / "claude").write_text('#!/bin/sh\necho "2.0.0 $*"; [ "$*" != "auth status" ]\n')
    (programs / "claude").chmod(0o755)
    env = {"HARNESS_DATA_DIR": str(programs.parent), "PATH": "/usr/bin:/bin"}

    fix = harness("doctor", "claude-code", "--json", env=env).json["harnesses"][0]["fix"]

    assert shell(re.search("`(.*?)`", fix)[1], env=env).stdout == "2.0.0 auth login\n"


def test_a_run_that_is_not_signed_in_says_how_to_sign_in(tmp_path, workdir):
    (programs := tmp_path / "my data/bin").mkdir(parents=True)
    refusal = say(result("Not logged in · Please run /login", is_error=True))
    (programs / "claude").write_text(f'#!/bin/sh\n[ "$1" != auth ] || exec echo "$@"\n{refusal}\n')
    (programs / "claude").chmod(0o755)
    env = {"HARNESS_DATA_DIR": str(programs.parent), "PATH": "/usr/bin:/bin"}
    arguments = "run", "Go.", "-h", "claude-code", "-d", workdir

    said, rehearsed = harness(*arguments, env=env).stderr, harness(*arguments, "--rehearse", env=env).stderr

    assert shell(re.search("To sign in, run `(.*?)`", said)[1], env=env).stdout == "auth login\n"
    assert "failed (auth)" in rehearsed and "To sign in" not in rehearsed


def test_the_wrong_kind_of_event_is_told_from_the_right_one(workdir):
    with pytest.raises(HarnessError, match=r"expected a threading\.Event, got asyncio\.Event\. Pass"):
        run(RunSpec("codex", "Go.", workdir, cancel=asyncio.Event()))


@pytest.fixture
def slow_checkout(tmp_path):
    """Its Python hangs in making the virtualenv, and answers Ctrl-C with a traceback."""
    shutil.copytree(CHECKOUT / "bin", tmp_path / "bin")
    (python := tmp_path / "python3").write_text(
        f'#!/bin/sh\n[ "$3" != venv ] || exec {sys.executable} -c "$VENV"\nexec {sys.executable} "$@"\n'
    )
    python.chmod(0o755)

    def start(venv):
        env = os.environ | {"PATH": f"{tmp_path}:/usr/bin:/bin", "VENV": venv}
        options = {"stderr": subprocess.PIPE, "text": True, "start_new_session": True, "env": env}
        restore = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
        return subprocess.Popen([tmp_path / "bin/harness", "demo"], **options, **restore)

    return start


@pytest.mark.slow
def test_the_set_up_shows_that_it_is_alive_and_ends_quietly_on_ctrl_c(slow_checkout):
    with slow_checkout("import time; time.sleep(30)") as process:
        said = ""
        while not said.endswith("once.."):
            said += process.stderr.read(1) or pytest.fail(said)
        os.killpg(process.pid, signal.SIGINT)
        said += process.stderr.read()

    assert "Interrupted" in said and "Traceback" not in said and process.returncode in (130, -signal.SIGINT)


def test_a_set_up_that_fails_shows_why(slow_checkout):
    with slow_checkout("exit('no ensurepip')") as process:
        said = process.stderr.read()

    assert "no ensurepip\nThe set-up failed." in said and process.returncode == 1


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("doc", ["doctor"]),
        ("skill te", ["test"]),
        ("run -h cl", ["claude-code", "cline"]),
        ("run --harness = cod", ["codex"]),
        ("run --workspace =", ["copy", "worktree"]),
        ("run --harness=cod", ["--harness=codex"]),
        ("run --fallback cod", ["codex"]),
        ("run --endpoint-api an", ["anthropic"]),
        ("run --network a", ["all"]),
        ("verify --scenario ki", ["kill"]),
        ("completion z", ["zsh"]),
        ("agent run --harness cod", ["codex"]),
        ("install pi cod", ["codex"]),
        ("run --permission-policy re", ["read-only"]),
        ("run --json --permission-p", ["--permission-policy"]),
        ("run --workdir cl", []),
        ("nonsense cl", []),
    ],
)
def test_candidates(typed, expected):
    assert sorted(candidates(Folder("harness", commands), typed.split())) == expected


@pytest.mark.parametrize(("words", "expected"), [("run -h cod", "codex"), ("verify ''", "codex"), ("''", "run")])
def test_bash_completes_through_the_printed_script(words, expected):
    done = shell(
        f'eval "$({SCRIPT} completion bash)"; COMP_WORDS=(harness {words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))\n'
        '_harness; printf "%s\\n" "${COMPREPLY[@]}"'
    )

    assert expected in done.stdout.split("\n")
