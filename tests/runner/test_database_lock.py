import fcntl
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import run
from tests.support.agents import say

STARTED = say({"type": "step_start", "sessionID": "session-1", "part": {}})
FINISHED = say({"type": "step_finish", "sessionID": "session-1", "part": {"reason": "stop"}})


def test_one_run_creates_a_shared_database_and_then_all_overlap(stub, census, tmp_path):
    database = tmp_path / "data" / "opencode" / "opencode.db"
    set_up = f"[ -e {database} ] || {{ touch {database}; sleep 0.3; touch ready; }}; [ -e ready ] || exit 1"
    script = set_up, STARTED, census.sign_in, census.shell_wait_for(4), FINISHED
    spec = stub.spec(*script, harness="opencode", env={"XDG_DATA_HOME": str(tmp_path / "data")}, timeout_seconds=20)

    with ThreadPoolExecutor(4) as pool:
        assert [result.failure for result in pool.map(run, [spec] * 4)] == [None] * 4


@pytest.mark.timeout(50)
def test_stuck_first_run_does_not_hold_another_far_past_its_timeout(stub, tmp_path):
    folder = tmp_path / "opencode"
    folder.mkdir()
    spec = stub.spec("sleep 60", harness="opencode", env={"XDG_DATA_HOME": str(tmp_path)}, timeout_seconds=0.2)
    held = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(held, fcntl.LOCK_EX)
        assert run(spec).timed_out
    finally:
        os.close(held)
