import sys
import threading
import time

import pytest

from harness import run_subprocess
from tests.support.processes import wait_until


def sh(script, workdir, **options):
    return run_subprocess(["sh", "-c", script], cwd=workdir, **options)


def test_wall_timeout_fires_however_much_is_printed(workdir):
    outcome = sh("for _ in $(seq 6000); do echo; sleep 0.01; done", workdir, timeout_seconds=0.3)

    assert (outcome.termination, outcome.timed_out, outcome.timeout_kind) == ("timed-out", True, "wall")


def test_output_on_either_stream_holds_off_the_inactivity_timeout(workdir):
    script = "for _ in $(seq 25); do echo >&2; sleep 0.1; done; echo last; sleep 60"
    outcome = sh(script, workdir, inactivity_timeout_seconds=1.5)

    assert (outcome.timeout_kind, outcome.stdout) == ("inactivity", "last\n")


@pytest.mark.parametrize("option", ["timeout_seconds", "inactivity_timeout_seconds"])
def test_deadline_fires_while_the_caller_is_blocked_in_a_callback(option, census, workdir):
    def block(*_):
        wait_until(lambda: not census.survivors())

    outcome = sh(f"{census.sign_in}; echo; exec sleep 60", workdir, on_output=block, **{option: 1})

    assert (outcome.timed_out, outcome.callback_error) == (True, None)


def test_command_held_up_by_a_slow_caller_is_not_inactive(workdir):
    naps = [2.5]
    outcome = sh(
        "head -c 1000000 /dev/zero",
        workdir,
        inactivity_timeout_seconds=1,
        on_output=lambda *_: time.sleep(naps.pop() if naps else 0),
    )

    assert (outcome.termination, outcome.stdout_bytes) == ("exited", 1_000_000)


def test_first_reason_to_stop_is_the_one_reported(workdir):
    cancel = threading.Event()
    script = "trap 'echo asked' TERM; echo up; for _ in $(seq 600); do sleep 0.1; done"

    def fail_once_asked(text, _):
        cancel.set()
        assert "asked" not in text

    outcome = sh(script, workdir, cancel=cancel, on_output=fail_once_asked, grace_seconds=1)

    assert (outcome.termination, outcome.signal) == ("cancelled", "SIGKILL")
    assert outcome.callback_error.startswith("AssertionError")


def test_cancel_that_is_already_set_starts_nothing(workdir):
    cancel = threading.Event()
    cancel.set()

    assert sh("touch started", workdir, cancel=cancel).termination == "cancelled"
    assert not (workdir / "started").exists()


def test_max_processes_counts_the_whole_tree(containment, census, workdir):
    outcome = sh(f"for _ in 1 2 3 4 5 6; do ( {census.sleeper} & ); done; sleep 60", workdir, max_processes=5)

    assert outcome.termination == "over-limit"
    assert not census.survivors()


def test_max_memory_adds_up_the_whole_tree(containment, workdir):
    hog = f"{sys.executable} -ISc 'import time; held = b\"x\" * 60_000_000; time.sleep(60)'"
    outcome = sh(f"{hog} & {hog}", workdir, max_memory_bytes=110_000_000, timeout_seconds=30)

    assert outcome.termination == "over-limit"


def test_tree_within_its_limits_is_left_alone(workdir):
    outcome = sh("sleep 0.3 & sleep 0.3", workdir, max_processes=3, max_memory_bytes=100_000_000)

    assert (outcome.termination, outcome.exit_code) == ("exited", 0)


def test_cpu_and_memory_of_descendants_are_reported(workdir):
    work = "import time\nheld = b'x' * 50_000_000\nwhile time.process_time() < 0.2: pass"
    outcome = run_subprocess(["sh", "-c", '"$@"; true', "-", sys.executable, "-ISc", work], cwd=workdir)

    assert outcome.cpu_seconds >= 0.15
    assert 50_000_000 < outcome.peak_rss_bytes < 200_000_000
