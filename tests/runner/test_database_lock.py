import fcntl
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import anyio
import pytest

from harness import list_records, run, run_async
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


@pytest.fixture
def waiting_spec(stub, tmp_path):
    """A run that finds another one creating the database."""
    (folder := tmp_path / "opencode").mkdir()
    fcntl.flock(held := os.open(folder, os.O_RDONLY), fcntl.LOCK_EX)
    yield stub.spec("sleep 60", harness="opencode", env={"XDG_DATA_HOME": str(tmp_path)})
    os.close(held)


@pytest.mark.timeout(50)
def test_stuck_first_run_does_not_hold_another_far_past_its_timeout(waiting_spec):
    assert run(replace(waiting_spec, timeout_seconds=0.2)).timed_out


def test_a_run_whose_task_is_cancelled_before_its_agent_starts_is_recorded_as_cancelled(waiting_spec, stub):
    async def main():
        async with anyio.create_task_group() as group:
            group.start_soon(run_async, replace(waiting_spec, record=True, executable=stub.executable()))
            while not list_records():
                await anyio.sleep(0.01)
            group.cancel_scope.cancel()

    anyio.run(main)

    [record] = list_records()
    assert (record.state, record.result().failure.kind) == ("finished", "cancelled")
