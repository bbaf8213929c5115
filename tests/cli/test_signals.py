import json
import os
import signal
import subprocess
import sys
from signal import SIGHUP, SIGINT, SIGTERM

import psutil
import pytest

from tests.support.agents import FINISH, START, message, say
from tests.support.cli import agent_flags, finish, started
from tests.support.processes import wait_until

SIGNALLED_IN_A_FINALIZER = """
import signal, sys
from harness.cli.main import main

class Garbage:
    def __del__(self):
        signal.raise_signal(signal.SIGTERM)

ENTRIES = ("harness.cli.quick_run", "harness.cli.dispatch")
sys.addaudithook(lambda event, about: event == "import" and about[0] in ENTRIES and [Garbage(), Garbage()])
sys.exit(main())
"""


@pytest.mark.parametrize(
    ("number", "senders"),
    [(SIGINT, [os.killpg]), (SIGHUP, [os.kill]), (SIGTERM, [os.kill, os.killpg])],
    ids=["ctrl-c", "hangup", "process-then-group"],
)
def test_a_signal_ends_the_tree_and_the_result_is_still_printed(stub, census, number, senders):
    flags = agent_flags(stub, START, say(message("So far.", tokens_in=7)), f"{census.sleeper} &", census.sleeper)
    with started("run", "Go.", *flags, "--json", preexec_fn=lambda: signal.signal(number, signal.SIG_DFL)) as process:
        census.wait_for(2)
        for send in senders:
            send(process.pid, number)
        done = finish(process)
    assert (done.status, done.json["failure"]["kind"], done.json["tokens_in"]) == (128 + number, "cancelled", 7)
    assert not census.survivors()


def test_a_signal_before_the_run_is_one_object_too(tmp_path):
    os.mkfifo(fifo := tmp_path / "spec")
    with started("run", "--spec", fifo, "--json") as process, open(fifo, "w"):
        # Python does not act on a signal that comes in the instant before a read until that read returns.
        wait_until(lambda: psutil.Process(process.pid).status() == psutil.STATUS_SLEEPING)
        process.terminate()
        done = finish(process)
    assert (done.status, done.json["error"]) == (143, {"code": "interrupted", "message": "interrupted by SIGTERM"})


@pytest.mark.parametrize("command", ["run", "list"])
def test_a_signal_that_arrives_in_a_finalizer_is_not_lost(stub, workdir, command):
    flags = ["Go.", *map(str, agent_flags(stub, "touch started", FINISH))] if command == "run" else []
    argv = [sys.executable, "-c", SIGNALLED_IN_A_FINALIZER, command, *flags, "--json"]

    done = subprocess.run(argv, capture_output=True, stdin=subprocess.DEVNULL, timeout=100)

    assert (done.returncode, (workdir / "started").exists()) == (143, False)
    assert json.loads(done.stdout)["error"]["code"] == "interrupted" and b"Traceback" not in done.stderr


def test_a_signal_that_was_ignored_stays_so(stub, census, workdir):
    agent = census.shell("for _ in $(seq 3000); do [ -e go ] && break; sleep 0.01; done")
    flags = agent_flags(stub, agent, FINISH)
    with started("run", "Go.", *flags, preexec_fn=lambda: signal.signal(SIGHUP, signal.SIG_IGN)) as process:
        census.wait_for(1)
        process.send_signal(SIGHUP)
        (workdir / "go").touch()
        assert finish(process).status == 0


def test_a_later_signal_ends_a_command_whose_output_nobody_reads(stub, census):
    flags = agent_flags(stub, "yes | head -c 500000 >&2", census.sleeper)
    with started("run", "Go.", *flags, "--json") as process:
        census.wait_for(1)
        wait_until(lambda: process.terminate() or process.poll())
        assert process.returncode == -SIGTERM
    assert not census.survivors()
