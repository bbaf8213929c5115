"""A private folder is removed only after the commands that work in it have ended."""

import subprocess

import psutil
import pytest

from harness import recover, run_subprocess
from tests.support.cli import started
from tests.support.processes import is_alive, python_program, wait_until
from tests.workflows.skills.support import write_skill

CALLER = """
    import sys, threading, harness
    from harness.process.folders import scratch_folder
    from harness.process.launch import Launch
    from harness.process.owned import OwnedProcess
    from harness.process.steps import drive

    script, where = sys.argv[1:]
    holder = OwnedProcess(Launch(argv=(), cwd="/", scratch=(folder := scratch_folder("held"))))
    drive(holder.start())
    options = {"cwd": folder} if where == "cwd" else {"cwd": "/", "extra_env": {where: f"{folder}/below"}}
    threading.Thread(target=lambda: harness.run_subprocess(["sh", "-c", script], grace_seconds=30, **options)).start()
    sys.stdin.readline()
    drive(holder.close())
    print("released", flush=True)
"""


@pytest.fixture
def temporary(tmp_path, monkeypatch):
    (folder := tmp_path / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    return folder


def holder_beside(pid):
    """The first keeper that the server of this command forked."""
    return min(psutil.Process(pid).parent().parent().children(), key=lambda keeper: (keeper.create_time(), keeper.pid))


@pytest.mark.parametrize("where", ["cwd", "HOME", "TMPDIR"])
def test_folder_of_a_killed_caller_outlasts_an_agent_that_saves_on_sigterm(where, temporary, census, workdir):
    folder, go = temporary / "harness-run-held", workdir / "go"
    save = f"for _ in $(seq 3000); do [ -e {go} ] && break; sleep 0.01; done; mkdir -p {folder}/saved; exit"
    script = f"exec 2>/dev/null; trap '{save}' TERM; {census.sign_in}; sleep 60 & wait"
    with python_program(CALLER, script, where, stdin=subprocess.PIPE) as caller:
        census.wait_for(1)
        holder, keeper = holder_beside(census.pids()[0]), psutil.Process(census.pids()[0]).parent()
        caller.kill()
        wait_until(lambda: not is_alive(holder))

        assert recover().removed == [] and folder.exists()
        go.touch()
        wait_until(lambda: not is_alive(keeper))
    assert list(temporary.iterdir()) == []


@pytest.mark.parametrize("power_cut", [False, True])
def test_a_killed_skill_leaves_no_input_or_journal(power_cut, temporary, census, tmp_path):
    write_skill(tmp_path / "skill", f"import os; os.system({census.sleeper!r})")
    with started("skill", "run", tmp_path / "skill") as caller:
        census.wait_for(1)
        everything = [psutil.Process(caller.pid), *psutil.Process(caller.pid).children(recursive=True)]
        [folder] = {file.parent for file in temporary.glob("*/*.json")}
        if power_cut:
            for process in everything:
                process.suspend()
            for process in reversed(everything[1:]):
                process.kill()
    wait_until(lambda: not any(map(is_alive, everything)))

    assert recover().removed == ([str(folder)] if power_cut else [])
    assert list(temporary.iterdir()) == []


def test_a_temporary_workdir_is_recovered_only_after_its_owner_has_died(temporary):
    source = """
        from harness.process.folders import temporary_workdir
        with temporary_workdir() as folder:
            input(f"{folder}\\n")
    """
    with python_program(source, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as owner:
        folder = owner.stdout.readline().strip()
        assert recover().removed == []

    assert recover().removed == [folder]


def test_release_does_not_wait_for_a_command_that_is_still_there(temporary, census):
    with python_program(CALLER, census.sleeper, "cwd", stdin=subprocess.PIPE, stdout=subprocess.PIPE) as caller:
        census.wait_for(1)
        print(file=caller.stdin, flush=True)

        assert caller.stdout.readline() == "released\n"
        assert census.survivors() and list(temporary.iterdir()) == []


def test_a_workdir_that_only_has_such_a_name_is_kept(temporary):
    (folder := temporary / "harness-run-mine").mkdir()

    assert run_subprocess(["true"], cwd=folder).exit_code == 0
    assert folder.exists()
