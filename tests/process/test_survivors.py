"""Stop means stop: whatever a command starts, and however the run ends."""

import asyncio
import os
import shlex
import signal
import subprocess
import sys
import threading

import anyio
import psutil
import pytest

from harness import run_subprocess, run_subprocess_async
from tests.support.processes import is_alive, python_program, wait_until

SETSID = f"{shlex.quote(sys.executable)} -ISc 'import os, sys; os.setsid(); os.execvp(sys.argv[1], sys.argv[1:])'"

CHILDREN = {
    "background": lambda census: census.sleeper,
    "ignores SIGTERM": lambda census: census.shell("exec sleep 60", before="trap '' TERM"),
    "stopped": lambda census: census.shell("kill -STOP $$; exec sleep 60", before="trap '' HUP"),
    "own session": lambda census: f"{SETSID} {census.sleeper}",
    "empty environment": lambda census: f"( env -i PATH=$PATH {census.sleeper} & )",
    "respawns": lambda census: census.shell(f"for _ in $(seq 300); do {census.sleeper}; done", before="trap : TERM"),
}


def stubborn_tree(census):
    """Three processes that ignore SIGTERM, one of them detached."""
    child = census.shell("exec sleep 60", before="trap '' TERM")
    return f"( {SETSID} {child} & ); {child} & {child}"


def sh(script, workdir, **options):
    return run_subprocess(["sh", "-c", script], cwd=workdir, **{"grace_seconds": 0.2, **options})


@pytest.mark.parametrize("child", CHILDREN)
def test_normal_exit_ends_what_is_left(child, containment, census, workdir):
    outcome = sh(f"{CHILDREN[child](census)} & {census.shell_wait_for(1)}; exit 7", workdir)

    assert census.pids() and not census.survivors()
    assert (outcome.termination, outcome.exit_code, outcome.containment) == ("exited", 7, containment)
    assert outcome.leftovers >= 1


@pytest.mark.skipif(sys.platform != "linux", reason="only a subreaper can hold these")
class TestWhatOnlyASubreaperHolds:
    def test_double_fork_into_a_new_session_with_an_empty_environment(self, census, workdir):
        outcome = sh(f"( env -i PATH=$PATH setsid {census.sleeper} & ); {census.shell_wait_for(1)}", workdir)

        assert census.pids() and not census.survivors()
        assert outcome.leftovers == 1

    def test_process_that_keeps_changing_its_pid(self, workdir):
        hopper = """
import fcntl, os, signal, time
signal.signal(signal.SIGTERM, signal.SIG_IGN)
lock = open("lock", "w")
fcntl.flock(lock, fcntl.LOCK_EX)
end = time.time() + 20
while time.time() < end and os.fork() == 0:
    time.sleep(0.001)
os._exit(0)
"""
        outcome = run_subprocess([sys.executable, "-IS", "-c", hopper], cwd=workdir, grace_seconds=0.1)

        assert outcome.warnings == []
        assert subprocess.run(["flock", "--nonblock", workdir / "lock", "true"]).returncode == 0


def test_timeout(containment, census, workdir):
    # The deadline is one of silence, so that it cannot pass before a slow machine has started the tree.
    ticking = f"(while [ $(wc -l < {census.file}) -lt 3 ]; do echo; sleep 0.02; done) &"
    outcome = sh(f"{ticking} {stubborn_tree(census)}", workdir, inactivity_timeout_seconds=1)

    assert len(census.pids()) == 3 and not census.survivors()
    assert (outcome.termination, outcome.exit_code) == ("timed-out", -1)


def test_cancel(containment, census, workdir):
    cancel = threading.Event()
    script = f"{stubborn_tree(census)} & {census.shell_wait_for(3)}; echo ready; wait"
    outcome = sh(script, workdir, cancel=cancel, on_output=lambda *_: cancel.set())

    assert len(census.pids()) == 3 and not census.survivors()
    assert (outcome.termination, outcome.exit_code, outcome.signal) == ("cancelled", -1, "SIGTERM")


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_task_cancellation_propagates_after_the_tree_has_ended(backend, containment, census, workdir):
    async def main():
        script = f"{stubborn_tree(census)} & {census.shell_wait_for(3)}; echo ready; wait"
        with anyio.CancelScope() as scope:
            await run_subprocess_async(
                ["sh", "-c", script], cwd=workdir, grace_seconds=0.2, on_output=lambda *_: scope.cancel()
            )
        return scope.cancelled_caught, census.survivors()

    assert anyio.run(main, backend=backend) == (True, [])


def test_second_cancellation_cuts_the_grace_short_but_still_waits(census, workdir):
    async def main():
        argv = ["sh", "-c", stubborn_tree(census)]
        task = asyncio.create_task(run_subprocess_async(argv, cwd=workdir, grace_seconds=1000))
        while len(census.pids()) < 3:
            await asyncio.sleep(0.01)
        while not task.done():
            task.cancel()
            await asyncio.sleep(0.05)
        return task.cancelled(), census.survivors()

    assert asyncio.run(main()) == (True, [])


CALLER = """
    import sys, harness
    harness.run_subprocess(["sh", "-c", sys.argv[1]], cwd=sys.argv[2], grace_seconds=0.2)
"""


@pytest.mark.parametrize("send", [os.kill, os.killpg])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_signal_to_the_caller(number, send, containment, census, workdir):
    restore_signals = "import signal; signal.signal(1, signal.SIG_DFL); signal.signal(2, signal.default_int_handler)"
    source = f"    {restore_signals}{CALLER}"
    with python_program(source, stubborn_tree(census), workdir, stderr=subprocess.DEVNULL) as caller:
        census.wait_for(3)
        everything = psutil.Process(caller.pid).children(recursive=True)
        send(caller.pid, number)
        assert caller.wait() == -number
        if number == signal.SIGINT:  # The exception reaches the program only once the tree has ended.
            assert not census.survivors()

    wait_until(lambda: not census.survivors() and not any(map(is_alive, everything)))


def test_forked_copy_of_a_dead_caller_does_not_keep_the_run_alive(census, workdir):
    source = """
        import os, sys, time, harness
        def fork_and_die(*_):
            if os.fork() == 0:
                print(os.getpid(), flush=True)
                time.sleep(60)
            os._exit(0)
        harness.run_subprocess(["sh", "-c", sys.argv[1]], cwd=sys.argv[2], on_output=fork_and_die)
    """
    with python_program(source, census.shell("echo; exec sleep 60"), workdir, stdout=subprocess.PIPE) as caller:
        copy = psutil.Process(int(caller.stdout.readline()))
        caller.wait()
        try:
            wait_until(lambda: not census.survivors())
            assert is_alive(copy)
        finally:
            copy.kill()


def test_processes_of_others_are_never_signalled(containment, census, workdir):
    witness = "trap 'echo signalled' TERM CONT INT HUP; echo ready; read -r _; echo untouched"
    with subprocess.Popen(["sh", "-c", witness], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as bystander:
        bystander.stdout.readline()
        other_run = []
        script = f"{census.sign_in}; for _ in $(seq 3000); do [ -e go ] && exit 5; sleep 0.01; done"
        thread = threading.Thread(target=lambda: other_run.append(sh(script, workdir)))
        thread.start()
        census.wait_for(1)

        sh(f"{stubborn_tree(census)} & {census.shell_wait_for(4)}; kill 0", workdir)

        (workdir / "go").touch()
        thread.join()
        assert bystander.communicate(b"\n")[0] == b"untouched\n"
        assert other_run[0].exit_code == 5


def test_graceful_signal_reaches_a_detached_descendant_before_any_kill(containment, census, workdir):
    child = census.shell("sleep 60 & wait", before="trap 'echo tidied > note; exit' HUP")
    sh(f"{SETSID} {child} & {census.shell_wait_for(1)}", workdir, graceful_signal="SIGHUP", grace_seconds=30)

    assert (workdir / "note").read_text() == "tidied\n"


def test_grandchild_that_holds_stdout_does_not_delay_the_result(containment, census, workdir):
    holder = census.shell("sleep 60; echo late")
    outcome = sh(f"{SETSID} {holder} & {census.shell_wait_for(1)}; echo done", workdir)

    assert outcome.stdout == "done\n"
    assert not census.survivors()
