"""An attempt is scored only on what the agent did."""

import json
import os
import random
import signal
import subprocess
import time
from contextlib import suppress

import psutil
import pytest

from harness import batch_report, run_batch
from tests.batch.support import contender, plan_of, results, saved
from tests.support.agents import FINISH, START, result, say
from tests.support.cli import COMMAND, harness, started
from tests.support.processes import wait_until

ERRORS_OF_TESTS = ("MemoryError", "AssertionError: No space left on device")
REJECTED = say(result("API Error: 400 Your request was malformed.", is_error=True))


def once(tmp_path, command):
    return f"if mkdir {tmp_path}/happened 2>/dev/null; then {command}; fi"


def setbacks(out):
    return batch_report(out).contenders[0].setbacks


ACCIDENTS = {
    "SIGTERM": "kill -TERM $$",
    "SIGKILL": "kill -KILL $$",
    "its child is killed": "sh -c 'kill -KILL $$'; exit",
    "its keeper is killed": "kill -KILL $PPID; sleep 60",
    "its keeper gets SIGTERM": "kill -TERM $PPID; sleep 60",
    "no more processes": "echo 'sh: 1: Cannot fork' >&2; exit 2",
}


@pytest.mark.parametrize("accident", ACCIDENTS)
@pytest.mark.parametrize("victim", ["setup", "agent", "check"])
def test_an_accident_is_no_verdict_and_the_attempt_is_made_again(stub, out, tmp_path, victim, accident):
    commands = dict.fromkeys(["setup", "agent", "check"], "true") | {victim: once(tmp_path, ACCIDENTS[accident])}

    status = run_batch(plan_of(contender(stub, START, commands.pop("agent"), FINISH), **commands), out)

    assert (status.state, status.passed, setbacks(out)) == ("finished", 1, {"machine": 1})
    assert "lost to the machine, and not scored: stub 1." in batch_report(out).warnings[0]


@pytest.mark.parametrize("check", ["exit 1", "kill -SEGV $$", *(f"echo {words}; exit 1" for words in ERRORS_OF_TESTS)])
def test_a_check_that_fails_by_itself_is_a_verdict(stub, out, check):
    status = run_batch(plan_of(contender(stub, FINISH), check=check), out)
    assert (status.done, status.passed, setbacks(out)) == (1, 0, {})


def test_an_agent_cannot_escape_for_ever_or_unseen(stub, out, calls):
    status = run_batch(plan_of(contender(stub, calls.add, "kill -KILL $$"), settings={"max_tries": 3}), out)
    assert (status.state, len(calls), setbacks(out)) == ("incomplete", 3, {"machine": 3})


def test_a_copy_that_its_keeper_removed_is_no_verdict(stub, out, tmp_path):
    waiting = once(tmp_path, f"until [ -e {tmp_path}/go ]; do sleep 0.01; done")
    plan = plan_of(contender(stub, START, waiting, "touch made", FINISH), check="sleep 0.2; test -e made")
    with started("batch", saved(plan, tmp_path), "--out", out) as batch:
        wait_until((tmp_path / "happened").exists)
        for keeper in psutil.Process(batch.pid).children()[0].children():
            if not keeper.children():  # It holds the copy, or is the spare.
                keeper.terminate()
        (tmp_path / "go").touch()
        assert batch.wait(60) == 0

    assert ([row["passed"] for row in results(out)], setbacks(out)) == ([True], {"machine": 1})


def with_small_disk(folder):
    folder.mkdir()
    mount = 'mount -t tmpfs -o size=1m none "$0" && exec "$@"'
    return ["unshare", "--mount", "--map-root-user", "sh", "-c", mount, folder]


@pytest.mark.real
@pytest.mark.parametrize("victim", ["our git", "the check"])
def test_a_full_disk_is_no_verdict(stub, out, tmp_path, victim):
    fill, small = "head -c 700000 /dev/urandom > big", tmp_path / "small"
    tidy_check = f"{fill}; cp big copy || {{ rm big copy; echo 1 failed; exit 1; }}"
    work, check = (fill, "cp big copy") if victim == "our git" else (":", tidy_check)
    plan = saved(plan_of(contender(stub, START, work, FINISH), tasks=3, check=check), tmp_path)
    argv = [*with_small_disk(small), "env", f"TMPDIR={small}", *COMMAND, "batch", plan, "--out", out]

    done = subprocess.run(argv, capture_output=True, text=True, timeout=100)

    assert (done.returncode, results(out), setbacks(out)) == (1, [], {"machine": 3}), done.stderr
    assert harness("batch", plan, "--out", out, "--json").json["passed"] == 3


def limited(seconds):
    """Claude Code, told by a 429 to come back later."""
    info = {"status": "rejected", "resetsAt": time.time() + seconds, "rateLimitType": "seven_day"}
    failed = result("Request rejected (429)", is_error=True, api_error_status=429)
    return f"{say({'type': 'rate_limit_event', 'rate_limit_info': info})}; {say(failed)}; exit 1"


@pytest.mark.slow
def test_a_batch_waits_as_long_as_it_is_told(stub, out, tmp_path):
    back_at = time.time() + 3
    agent = contender(stub, START, once(tmp_path, limited(3)), FINISH)

    status = run_batch(plan_of(agent, settings={"backoff_seconds": 500}), out)

    assert (status.passed, setbacks(out)) == (1, {"rate-limit": 1})
    assert time.time() >= back_at - 1


@pytest.mark.slow
def test_the_next_attempt_waits_too_when_one_has_had_its_last_try(stub, out, tmp_path):
    back_at, agent = time.time() + 3, contender(stub, START, once(tmp_path, limited(3)), FINISH)
    assert run_batch(plan_of(agent, tasks=2, settings={"max_tries": 1}), out).passed == 1
    assert time.time() >= back_at - 1


def test_a_limit_that_lasts_for_days_stops_the_contender_and_says_when_to_come_back(stub, out, calls):
    status = run_batch(plan_of(contender(stub, calls.add, START, limited(3 * 86400)), tasks=5), out)

    assert len(calls) == 1
    assert (
        f"Come back after {time.strftime('%Y-%m-%d', time.localtime(time.time() + 3 * 86400))}"
        in status.stopped["stub"]
    )


def test_unscored_attempts_do_not_starve_the_rest_and_the_report_warns(stub, out):
    picky = contender(stub, f'case "$(cat)" in *[123].) {REJECTED}; exit 1;; esac', FINISH, name="picky")
    plan = plan_of(picky, contender(stub, FINISH, name="easy"), tasks=6)
    run_batch(plan, out)

    run_batch(plan, out)

    assert [row["task"] for row in results(out) if row["contender"] == "picky"] == ["t4", "t5", "t6"]
    [warning] = batch_report(out).warnings
    assert "cover different tasks" in warning and "picky 3; easy 6" in warning
    assert warning in harness("report", out, "--html").stdout
    assert "cover different tasks" in harness("report", out).stdout


def interrupt(batch, chance):
    """Signal all of its processes, in any order, or any one of them. False if it had none but its own."""
    with suppress(psutil.NoSuchProcess):
        if len(everyone := [top := psutil.Process(batch.pid), *top.children(recursive=True)]) > 3:
            number = chance.choice([signal.SIGTERM, signal.SIGKILL])
            for process in chance.sample(everyone, chance.choice([1, 1, len(everyone)])):
                with suppress(psutil.NoSuchProcess):
                    process.send_signal(number)
            return True
    return False


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_after_fifty_interruptions_every_attempt_has_passed(stub, tmp_path):
    chance, interruptions = random.Random(int(os.environ.get("HARNESS_TEST_SEED", 14))), 0
    agent = contender(stub, START, "sleep 0.1", "touch made", FINISH, instructions="Ours.", instructions_via="file")
    plan = saved(plan_of(agent, tasks=32, setup="touch ready", check="sleep 0.1 && ls ready made"), tmp_path)
    (temporary := tmp_path / "tmp").mkdir()
    while interruptions < 50:
        out, status = tmp_path / f"out-{interruptions}", None
        while status != 0:
            with started("batch", plan, "--out", out, "--jobs", 4, "--json", env={"TMPDIR": str(temporary)}) as batch:
                while (status := batch.poll()) is None:
                    time.sleep(chance.uniform(0, 0.4))
                    interruptions += interruptions < 50 and interrupt(batch, chance)
                assert b"Traceback" not in (printed := batch.stderr.read()) and b"a bug in" not in printed, printed
        rows = results(out)
        assert sorted(row["task"] for row in rows) == sorted(f"t{number}" for number in range(1, 33))
        assert [json.dumps(row) for row in rows if not row["passed"] or row["failure"]] == []
