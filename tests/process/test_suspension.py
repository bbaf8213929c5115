"""A suspended caller suspends its agents and their clocks."""

import json
import shlex
import signal
import subprocess
import sys
import time

import psutil
import pytest

from harness.process.live_runs import cancel_run, live_runs
from tests.process.test_survivors import SETSID
from tests.support.agents import FINISH, START
from tests.support.cli import agent_flags, finish, started
from tests.support.processes import is_alive, python_program, wait_until

CALLER = """
    import json, signal, sys, harness
    signal.signal(signal.SIGTSTP, signal.SIG_DFL)
    outcome = harness.run_subprocess(["sh", "-c", sys.argv[1]], cwd=sys.argv[2], **json.loads(sys.argv[3]))
    print(json.dumps(outcome.to_dict()))
"""
UNTIL_GO = "for _ in $(seq 6000); do [ -e go ] && break; sleep 0.01; done"
LIMIT_SECONDS = 2


def calling(script, workdir, **options):
    # SIGTSTP stops only a group that has a parent in its session.
    job = {"start_new_session": False, "process_group": 0, "stdout": subprocess.PIPE}
    return python_program(CALLER, script, workdir, json.dumps(options), **job)


def stopped(census):
    return [psutil.Process(pid).status() == psutil.STATUS_STOPPED for pid in census.pids()]


def suspend(caller, census, count=1, number=signal.SIGSTOP):
    census.wait_for(count)
    caller.send_signal(number)
    wait_until(lambda: all(stopped(census)))


def resume_and_finish(caller, workdir):
    caller.send_signal(signal.SIGCONT)
    (workdir / "go").touch()
    return json.loads(caller.communicate(timeout=60)[0])


@pytest.mark.parametrize("number", [signal.SIGTSTP, signal.SIGSTOP])
def test_the_whole_tree_stops_and_goes_on_with_its_caller(number, containment, census, workdir):
    script = f"{census.sign_in}; ( {SETSID} {census.sleeper} & ); {census.sleeper} & {UNTIL_GO}; exit 7"
    with calling(script, workdir) as caller:
        for _ in range(2):
            suspend(caller, census, 3, number)
            caller.send_signal(signal.SIGCONT)
            wait_until(lambda: not any(stopped(census)))

        assert resume_and_finish(caller, workdir)["exit_code"] == 7


def test_suspended_time_counts_towards_no_limit(census, workdir):
    limits = {"timeout_seconds": LIMIT_SECONDS, "inactivity_timeout_seconds": LIMIT_SECONDS}
    with calling(f"{census.sign_in}; {UNTIL_GO}", workdir, **limits) as caller:
        suspend(caller, census)
        time.sleep(LIMIT_SECONDS)
        outcome = resume_and_finish(caller, workdir)

    assert outcome["termination"] == "exited" and outcome["duration_seconds"] < LIMIT_SECONDS


def test_a_limit_still_fires_after_a_suspension(census, workdir):
    with calling(f"exec {census.sleeper}", workdir, timeout_seconds=LIMIT_SECONDS) as caller:
        suspend(caller, census)

        assert resume_and_finish(caller, workdir)["timeout_kind"] == "wall"


def test_the_clock_of_a_nested_run_stops_too(census, workdir):
    limit = json.dumps({"timeout_seconds": LIMIT_SECONDS})
    inner = [sys.executable, "-c", f"if True:{CALLER}", f"{census.sign_in}; {UNTIL_GO}", ".", limit]
    with calling(shlex.join(inner), workdir) as caller:
        suspend(caller, census)
        time.sleep(LIMIT_SECONDS)

        assert json.loads(resume_and_finish(caller, workdir)["stdout"])["termination"] == "exited"


def test_a_shell_with_job_control_notices_nothing(census, workdir):
    script = f"set -m; {census.shell(f'{UNTIL_GO}; exit 7')}; echo $?"
    with calling(f"exec bash -c {shlex.quote(script)}", workdir) as caller:
        suspend(caller, census)

        assert resume_and_finish(caller, workdir)["stdout"] == "7\n"


def test_what_the_agent_stopped_itself_stays_stopped(census, workdir):
    script = f"{census.sign_in}; {census.shell('kill -STOP $$')} & {UNTIL_GO}"
    with calling(script, workdir) as caller:
        wait_until(lambda: stopped(census) == [False, True])
        suspend(caller, census)
        caller.send_signal(signal.SIGCONT)

        wait_until(lambda: not stopped(census)[0])
        assert stopped(census)[1]
    wait_until(lambda: not census.survivors())


@pytest.mark.parametrize("ending", ["the caller is killed", "harness kill"])
def test_a_suspended_tree_is_woken_to_end_gracefully(ending, containment, census, workdir):
    script = f"trap 'echo saved > note; exit' TERM; {census.sign_in}; {SETSID} {census.sleeper} & wait"
    with calling(script, workdir, grace_seconds=30) as caller:
        suspend(caller, census, 2)
        everything = psutil.Process(caller.pid).children(recursive=True)
        if ending == "harness kill":
            cancel_run(next(run.id for run in wait_until(live_runs).values() if run.workdir == str(workdir)))
            assert not census.survivors()

    wait_until(lambda: not any(map(is_alive, everything)))
    assert (workdir / "note").read_text() == "saved\n"


def test_the_command_line(stub, census, workdir):
    flags = [*agent_flags(stub, census.sign_in, START, UNTIL_GO, FINISH), "-t", LIMIT_SECONDS]
    with started("run", *flags, "--json", "Go.", start_new_session=False, process_group=0) as caller:
        suspend(caller, census, number=signal.SIGTSTP)
        time.sleep(LIMIT_SECONDS)
        caller.send_signal(signal.SIGCONT)
        (workdir / "go").touch()

        assert finish(caller).json["ok"]
