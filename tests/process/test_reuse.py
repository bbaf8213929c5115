"""A keeper whose tree is empty serves the next run, which must not be able to tell."""

import asyncio
import os
import sys

import psutil
import pytest

from harness import run_subprocess, run_subprocess_async
from harness.process.launch import Launch
from harness.process.owned import OwnedProcess
from harness.process.steps import drive
from harness.process.subprocesses import run_to_end
from tests.support.processes import is_alive, wait_until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only a subreaper can know that its tree is empty")

WORK_HARD = "import time; block = b'x' * (100 << 20)\nwhile time.process_time() < 0.2: pass"


@pytest.fixture(autouse=True)
def new_server(monkeypatch, tmp_path):
    """One that earlier tests left with many idle keepers takes none back."""
    monkeypatch.setenv("HARNESS_STATE_DIR", str(tmp_path / "state"))


def keeper_of(workdir, script=":", **options):
    outcome = run_subprocess(["sh", "-c", f"echo $PPID; {script}"], cwd=workdir, **options)
    return int(outcome.stdout), outcome


def test_a_run_is_not_charged_for_the_one_before(workdir):
    first, heavy = keeper_of(workdir, f'{sys.executable} -c "{WORK_HARD}"; sleep 60 &')
    second, light = keeper_of(workdir)

    assert first == second
    assert heavy.cpu_seconds > 0.2 and heavy.peak_rss_bytes > 100 << 20 and heavy.leftovers == 1
    assert light.cpu_seconds < 0.1 and light.peak_rss_bytes < 30 << 20 and light.leftovers == 0


def test_a_keeper_that_has_held_a_large_input_is_not_used_again(workdir):
    first, _ = keeper_of(workdir, "cat > /dev/null", stdin="x" * (30 << 20))
    second, light = keeper_of(workdir)

    assert first != second and light.peak_rss_bytes < 30 << 20


def test_it_keeps_no_descriptor_of_an_earlier_run(workdir):
    keeper = psutil.Process(keeper_of(workdir)[0])
    busy = {"stdin": "unread" * 20_000, "inactivity_timeout_seconds": 30}
    counts = []
    for options in ({}, busy, busy, {}):
        ran_by, outcome = keeper_of(workdir, "ls /proc/$PPID/fd >&2", **options)
        assert ran_by == keeper.pid
        counts.append(len(outcome.stderr.split()))

    assert abs(counts[0] - counts[3]) <= 2  # Its control socket opens after a moment, and stdin closes.


def test_a_command_in_the_foreground_gets_a_keeper_in_the_callers_session(workdir):
    keeper_of(workdir)
    argv = [sys.executable, "-c", f"import os; os._exit(os.getpgrp() != {os.getpgrp()})"]

    outcome = drive(run_to_end(OwnedProcess(Launch(argv=argv, cwd=workdir, in_foreground=True))))

    assert outcome.exit_code == 0


def test_a_keeper_that_only_tracks_its_tree_is_not_used_again(workdir, monkeypatch):
    monkeypatch.setenv("HARNESS_CONTAINMENT", "tracking")

    assert keeper_of(workdir)[0] != keeper_of(workdir)[0]


def test_a_burst_gives_each_run_its_own_keeper_and_leaves_few_behind(workdir):
    runs = 80
    wait_for_all = f"echo $PPID; touch $PPID; until set -- *; [ $# = {runs} ]; do sleep 0.2; done"

    async def burst():
        argv = ["sh", "-c", wait_for_all]
        return await asyncio.gather(*(run_subprocess_async(argv, cwd=workdir, timeout_seconds=60) for _ in range(runs)))

    server = psutil.Process(keeper_of(workdir)[0]).parent()
    outcomes = asyncio.run(burst())

    assert {each.exit_code for each in outcomes} == {0} and len({each.stdout for each in outcomes}) == runs
    wait_until(lambda: len(server.children()) <= 15)


def test_idle_keepers_end_with_their_server(workdir):
    server = psutil.Process(keeper_of(workdir)[0]).parent()
    keepers = server.children()

    server.kill()

    wait_until(lambda: not any(map(is_alive, keepers)))
