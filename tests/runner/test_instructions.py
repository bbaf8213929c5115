"""Your files are yours, after every ending."""

import os
import shlex
import signal
import sys
import threading

import psutil
import pytest

from harness import HarnessError, recover, run
from tests.support.agents import FINISH, START
from tests.support.processes import is_alive, python_program, wait_until

LEASED = {"instructions": "Be brief.", "instructions_via": "file"}
ORIGINAL = b"\xef\xbb\xbfMy rules.\r\n\xff"
CALLER = """
    import sys, harness
    harness.run(harness.RunSpec(
        "claude-code", "Go.", sys.argv[2], executable=sys.argv[1], instructions="Be brief.", instructions_via="file"
    ))
"""


def snapshot(folder):
    def describe(path):
        status = path.lstat()
        content = os.readlink(path) if path.is_symlink() else path.read_bytes()
        return content, status.st_mode, status.st_mtime_ns

    return {path.name: describe(path) for path in folder.iterdir()}


@pytest.fixture(params=["file", "symlink", "absent"])
def before(request, workdir):
    if request.param != "absent":
        rules = workdir / ("CLAUDE.md" if request.param == "file" else "RULES.md")
        rules.write_bytes(ORIGINAL)
        rules.chmod(0o640)
    if request.param == "symlink":
        (workdir / "CLAUDE.md").symlink_to("RULES.md")
    return snapshot(workdir)


@pytest.mark.parametrize("ending", ["exit", "crash", "timeout", "cancel", "callback", "launch"])
def test_workdir_is_identical_after(ending, before, stub, workdir):
    cancel = threading.Event()
    last, fields = {
        "exit": (FINISH, {}),
        "crash": ("kill -KILL $$", {}),
        "timeout": ("exec sleep 60", {"timeout_seconds": 0.5}),
        "cancel": ("exec sleep 60", {"cancel": cancel, "on_output": lambda *_: cancel.set()}),
        "callback": ("exec sleep 60", {"on_output": lambda *_: 1 / 0}),
        "launch": ("", {"executable": os.devnull}),
    }[ending]

    result = run(stub.spec("cat CLAUDE.md >&2", last, **LEASED, **fields))

    assert snapshot(workdir) == before
    assert ("Be brief." in result.stderr) == (ending != "launch")
    assert ("My rules." in result.stderr) == (ending != "launch" and bool(before))


def test_workdir_is_identical_after_the_caller_is_killed(before, stub, census, workdir):
    with python_program(CALLER, stub.executable(f"exec {census.sleeper}"), workdir) as caller:
        census.wait_for(1)
        keeper = psutil.Process(census.pids()[0]).parent()
        assert snapshot(workdir) != before
        os.killpg(caller.pid, signal.SIGKILL)

    wait_until(lambda: not is_alive(keeper))
    assert snapshot(workdir) == before


@pytest.mark.parametrize("by", ["recover", "the next run"])
def test_power_cut_is_repaired(by, before, stub, census, workdir):
    with python_program(CALLER, stub.executable(f"exec {census.sleeper}"), workdir) as caller:
        census.wait_for(1)
        everything = [psutil.Process(caller.pid), *psutil.Process(caller.pid).children(recursive=True)]
        for process in everything:  # From the top down, so that none is left to notice the death of another.
            process.suspend()
            wait_until(lambda process=process: process.status() == psutil.STATUS_STOPPED)
        for process in reversed(everything):
            process.kill()
    wait_until(lambda: not any(map(is_alive, everything)))
    assert snapshot(workdir) != before

    if by == "recover":
        assert [os.path.basename(path) for path in recover().restored] == ["CLAUDE.md"]
    else:
        assert "Be brief." not in run(stub.spec("cat CLAUDE.md >&2")).stderr
    assert snapshot(workdir) == before


def test_edit_by_the_agent_is_kept(stub, workdir):
    (workdir / "CLAUDE.md").write_text("Mine.\n")
    result = run(stub.spec("echo Learned. >> CLAUDE.md", FINISH, **LEASED))

    assert (result.ok, result.warnings) == (True, [])
    assert (workdir / "CLAUDE.md").read_text() == "Mine.\nLearned.\n"


def test_edit_that_cannot_be_merged_is_a_warning_on_the_result(stub, workdir):
    (workdir / "CLAUDE.md").write_text("Mine.\n")
    result = run(stub.spec("echo Rewritten. > CLAUDE.md", FINISH, **LEASED))

    assert result.ok
    assert "CLAUDE.md" in result.warnings[0]


def test_new_file_does_not_hide_the_one_that_the_repository_has(stub, workdir):
    (workdir / "AGENTS.md").write_text("Mine.\n")
    result = run(stub.spec("ls >&2; cat AGENTS.md >&2", **LEASED))

    assert "CLAUDE.md" not in result.stderr
    assert result.stderr.index("Be brief.") < result.stderr.index("Mine.")


@pytest.mark.parametrize(("first", "second"), [(LEASED, LEASED), (LEASED, {}), ({}, LEASED)])
def test_runs_that_could_see_each_others_instructions_clash(first, second, stub):
    codes = []

    def start_second(*_):
        with pytest.raises(HarnessError) as refusal:
            run(stub.spec(FINISH, **second))
        codes.append(refusal.value.code)
        cancel.set()

    cancel = threading.Event()
    run(stub.spec(START, "exec sleep 60", on_output=start_second, cancel=cancel, **first))

    assert codes == ["instruction-conflict"]


def test_runs_with_native_instructions_share_a_workdir(stub, workdir):
    show = 'while [ "$1" != --append-system-prompt-file ]; do shift; done; cat "$2" >&2; ls -ld "${2%/*}" "$2" >&2'
    inner, cancel = [], threading.Event()

    def start_second(text, stream):
        if stream == "stdout":
            inner.append(run(stub.spec(show, instructions="Second.")))
            cancel.set()

    outer = run(stub.spec(show, START, "exec sleep 60", instructions="First.", on_output=start_second, cancel=cancel))

    assert outer.stderr.startswith("First.drwx------") and inner[0].stderr.startswith("Second.drwx------")
    assert "\n-rw------- " in outer.stderr
    assert not os.path.exists(outer.stderr.split()[-1])
    assert list(workdir.iterdir()) == []


def test_agent_can_itself_call_harness_in_its_workdir(stub, workdir):
    nested = (
        "import sys, harness; "
        f"print(harness.run(harness.RunSpec('claude-code', 'Go.', '.', executable='{stub.executable(FINISH)}')).ok)"
    )
    result = run(stub.spec(f"{sys.executable} -c {shlex.quote(nested)} >&2", FINISH, **LEASED))

    assert (result.ok, result.stderr) == (True, "True\n")


@pytest.mark.parametrize("grace_seconds", [30, 0])
def test_stopping_a_run_makes_a_nested_one_restore_its_files(grace_seconds, stub, census, tmp_path):
    elsewhere, cancel = tmp_path / "elsewhere", threading.Event()
    elsewhere.mkdir()
    inner = stub.executable("trap '' TERM", f"exec {census.sleeper}")
    source = "\n".join(line.removeprefix("    ") for line in CALLER.splitlines())
    script = f"{sys.executable} -c {shlex.quote(source)} {inner} {elsewhere} &", census.shell_wait_for(1), START, "wait"

    run(stub.spec(*script, cancel=cancel, on_output=lambda *_: cancel.set(), grace_seconds=grace_seconds))

    assert census.pids() and not census.survivors()
    assert list(elsewhere.iterdir()) == []
