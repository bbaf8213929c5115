import json

import pytest

from harness import HarnessError
from harness.workflows.engine.history import Operation, RunEnd
from harness.workflows.skills.wire import Response, journal_text, parse_output

QUESTION = {"id": "q", "kind": "ask_user", "payload": {"question": "?"}}
FAILED = [{"claim": "it builds", "passed": False}]


def request(envelope=(), **members):
    whole = {"protocol": "yield.v1", "run_id": "r", "sequence": 1, "request": QUESTION | members, **dict(envelope)}
    return {"type": "request", "envelope": whole}


def test_a_request_is_replayed_byte_for_byte():
    text = '{"id":"a", "kind":"agent_task","payload":{"instruction":"\\u003cb\\u003e é","context":[1.50,1e21]}}'
    printed = f'{{"note": "\\"envelope\\": 1", "type": "request",\n "envelope" : {{"request":\t{text} , '
    step = parse_output(printed + '"protocol": "yield.v1", "run_id": "r", "sequence": 1}}', "r").step
    journal = journal_text("r", {"name": "n", "digest": "d"}, [Operation("1", step.kind, step.text, "finished", [7])])
    response = {"run_id": "r", "sequence": 1, "request_id": "a", "status": "completed", "result": [7]}
    entries = [{"request": json.loads(text), "response": response}]
    assert text in journal
    assert json.loads(journal) == {"run_id": "r", "skill": {"name": "n", "digest": "d"}, "entries": entries}


@pytest.mark.parametrize("output", [request(), {"type": "terminal", "terminal": {"status": "completed"}}])
def test_a_failed_requirement_blocks_whatever_the_program_says(output):
    step = parse_output(json.dumps(output | {"requirements": FAILED}), "r").step
    assert step == RunEnd("blocked", reason="a requirement failed: it builds")


@pytest.mark.parametrize(
    "output",
    [
        [],
        {"type": "terminal"},
        {"type": "terminal", "terminal": {"status": "done"}},
        request({"run_id": "another"}),
        request({"protocol": "yield.v2"}),
        request({"request": None}),
        request(id=""),
        request(kind="launch"),
        request(kind="run_command"),
        request(kind="run_command", payload={"command": "true", "timeout_seconds": "5"}),
        request(payload={"question": "?", "options": ["yes"]}),
        request() | {"requirements": [{"claim": "it builds", "passed": "no"}]},
        request() | {"requirements": 1},
    ],
)
def test_what_breaks_the_protocol_is_refused(output):
    with pytest.raises(HarnessError, match=r"^program-failed: the program's output is not yield"):
        parse_output(json.dumps(output), "r")


@pytest.mark.parametrize("text", ["", "debugging\n" + json.dumps(request()), json.dumps(request()) * 2, "[" * 100_000])
def test_stdout_must_be_one_object(text):
    with pytest.raises(HarnessError, match="must print one JSON object"):
        parse_output(text, "r")


@pytest.mark.parametrize("change", [{"sequence": True}, {"status": "ok"}, {"run_id": 1}, {"extra": 1}])
def test_a_malformed_response_is_refused(change):
    good = {"run_id": "r", "sequence": 1, "request_id": "q", "status": "completed", "result": None}
    assert Response.parse("file", good).result is None
    with pytest.raises(HarnessError, match=r"^file: "):
        Response.parse("file", good | change)
