"""A session is one record, and a spec can ask for its own rehearsal."""

import json
from dataclasses import replace

import anyio
import pytest

from harness import BlockingSession, HarnessError, SessionSpec, list_records, open_record, open_session
from tests.sessions.stubs import agent, spec_of
from tests.sessions.test_command import opened
from tests.support.agents import START, message, result, say
from tests.support.cli import finish, harness


def answer(text):
    return f"{START}; {say(message(text, id=text, tokens_in=100, tokens_out=20))}; {say(result(text))}"


@pytest.mark.parametrize("backend", ["rpc", "cli"])
def test_each_prompt_and_event_is_recorded_once(stub, workdir, tmp_path, backend):
    second = f"{START}; {say(message('Yes.'))}; {say(result('Yes.', tokens_in=200, tokens_out=40, cost=0.5))}"
    executable = agent(stub, answer("Yes."), second) if backend == "rpc" else stub.executable(answer("Yes."))
    seen, results = [], []
    with BlockingSession(replace(spec_of(executable, workdir, record=tmp_path / "runs"), backend=backend)) as session:
        for prompt in ("One?", "Two?"):
            turn = session.start_turn(prompt)
            seen += [("prompt", prompt), *((event.kind, event.text) for event in turn.events)]
            results.append(turn.result)
        assert open_record(session.run_id, tmp_path / "runs").state == "running"

    (record,) = list_records(tmp_path / "runs")
    whole = record.result()
    assert (record.run_id, record.kind, record.state) == (session.run_id, "session", "finished")
    assert (record.index["backend"], record.index["prompt"]) == (backend, "One?")
    assert [(event.kind, event.text) for event in record.events()] == seen
    assert (whole.ok, whole.text, whole.tokens_in) == (True, "Yes.", 200)
    assert whole.cost_usd == pytest.approx(results[0].cost_usd + results[1].cost_usd)
    assert json.loads((record.folder / "result.json").read_text())["turns"] == [turn.to_dict() for turn in results]
    assert (record.folder / "stdout.log").read_text().count('"type": "result"') == 2


def test_the_commands_read_a_session_that_was_opened_in_json(stub, workdir, tmp_path):
    folder = str(tmp_path / "runs")
    with opened(workdir, executable=str(agent(stub, answer("Red."), answer("Blue."))), record=folder) as client:
        run_id = client.until(lambda reply: reply.get("id") == 0)["result"]["run_id"]
        for number, prompt in enumerate(("A colour?", "Another?"), 1):
            client.send(number, "start_turn", prompt=prompt)
            client.result_of(number)
        finish(client.process)

    def printed(*arguments):
        return harness(*arguments, "--record-dir", folder).stdout

    steps = json.loads(printed("export", run_id, "--format", "atif"))["steps"]
    said = [("user", "A colour?"), ("agent", "Red."), ("user", "Another?"), ("agent", "Blue.")]
    assert [(step["source"], step["message"]) for step in steps] == said
    assert "A colour?" in printed("runs")
    assert "Blue." in printed("show", run_id)
    assert printed("events", run_id).count("Another?") == 1


@pytest.mark.anyio
async def test_a_session_that_does_not_open_leaves_no_record(stub, workdir, tmp_path):
    with pytest.raises(HarnessError, match="opened no session"):
        await open_session(spec_of(stub.executable("exit 3"), workdir, record=tmp_path / "runs"))

    assert list_records(tmp_path / "runs") == []


@pytest.mark.anyio
@pytest.mark.parametrize("backend", ["rpc", "cli"])
async def test_a_cancelled_session_is_recorded_with_its_spend(stub, workdir, tmp_path, backend):
    spend = f"{START}; {say(message('Working.', tokens_in=1000, tokens_out=50))}"
    executable = agent(stub, spend) if backend == "rpc" else stub.executable(spend, "sleep 30")
    spec = replace(spec_of(executable, workdir, record=tmp_path / "runs"), backend=backend)
    with anyio.CancelScope() as task:
        async with await open_session(spec) as session:
            async for event in session.start_turn("Go.").events:
                if event.kind == "usage":
                    task.cancel()

    whole = open_record(session.run_id, tmp_path / "runs").result()
    assert (task.cancelled_caught, whole.failure.kind, whole.tokens_in) == (True, "cancelled", 1000)
    assert whole.cost_usd == pytest.approx(0.00375)


@pytest.mark.real
@pytest.mark.parametrize("backend", ["rpc", "cli"])
def test_a_spec_rehearses_all_its_turns(workdir, backend):
    schema = {"type": "object", "properties": {"count": {"type": "integer"}}, "required": ["count"]}
    with BlockingSession(SessionSpec("claude-code", backend, workdir, rehearse=True)) as session:
        plain, shaped = session.run("Hello."), session.run("Count.", output_schema=schema)

    assert (plain.ok, plain.rehearsal, shaped.failure, list(shaped.data)) == (True, True, None, ["count"])


@pytest.mark.real
def test_a_script_in_json_is_taken_turn_by_turn(workdir):
    with opened(workdir, rehearse=[{"say": "One."}, {"say": "Two."}]) as client:
        for number, text in enumerate(("One.", "Two."), 1):
            client.send(number, "start_turn", prompt="Count.")
            assert client.result_of(number)["result"]["text"] == text
        finish(client.process)
