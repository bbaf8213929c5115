import json

import pytest

from harness.scope.spec_data import spec_to_data
from tests.support.agents import FINISH, START
from tests.support.cli import finish, harness, started


def test_a_run_gives_events_output_and_then_its_result(stub):
    with started("call", "run", "--events", "--output") as call:
        call.stdin.write(json.dumps(spec_to_data(stub.spec(START, FINISH))).encode() + b"\n")
        call.stdin.flush()
        *earlier, last = map(json.loads, call.stdout)

    assert [line["event"]["kind"] for line in earlier if "event" in line][-1] == "finished"
    assert "".join(line["output"]["chunk"] for line in earlier if "output" in line) == last["result"]["stdout"]
    assert (last["result"]["ok"], last["result"]["raw"]["type"]) == (True, "result")


def test_closing_stdin_cancels(census):
    with started("call", "run_subprocess") as call:
        call.stdin.write(json.dumps({"argv": ["sh", "-c", census.sleeper]}).encode() + b"\n")
        call.stdin.flush()
        census.wait_for(1)

        assert (finish(call).json["result"]["termination"], census.survivors()) == ("cancelled", [])


@pytest.mark.parametrize(
    ("line", "complaint"), [("[" * 10**5, "not valid JSON"), ('{"cancel": 1}', "unknown key")], ids=range(2)
)
def test_bad_arguments_are_refused(line, complaint):
    assert complaint in harness("call", "run_subprocess", "--json", input=line).refusal
