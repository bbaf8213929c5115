"""`harness session`, as a client in another language sees it."""

import json
import signal
from contextlib import contextmanager

import pytest

from tests.sessions.stubs import agent, ask
from tests.support.agents import FINISH, START
from tests.support.cli import finish, harness, started
from tests.support.processes import wait_until


class Client:
    def __init__(self, process):
        self.process = process

    def send(self, id, method, /, **params):
        self.process.stdin.write(json.dumps({"id": id, "method": method, "params": params}).encode() + b"\n")
        self.process.stdin.flush()

    def until(self, condition):
        return next(message for message in map(json.loads, self.process.stdout) if condition(message))

    def call(self, method, /, **params):
        self.send(method, method, **params)
        return self.until(lambda message: message.get("id") == method)

    def result_of(self, turn):
        return self.until(lambda message: message.get("turn") == turn and "result" in message)


@contextmanager
def opened(workdir, *flags, **spec):
    with started("session", *flags) as process:
        client = Client(process)
        client.send(0, "open", **{"harness": "claude-code", "backend": "rpc", "workdir": str(workdir)} | spec)
        yield client


def test_a_whole_conversation(stub, workdir, heard):
    executable = agent(stub, ask(command="ls"), START, on_answer=FINISH)
    with opened(workdir, executable=str(executable), goal={"objective": "Ship it."}) as client:
        client.send(1, "start_turn", prompt="One.")
        request = client.until(lambda message: message.get("event", {}).get("kind") == "approval")["event"]
        assert client.call("start_turn", prompt="Too soon.")["error"]["code"] == "unsupported-capability"
        client.send(2, "respond_approval", request_id=request["request_id"], decision="once")
        first = client.result_of(1)
        assert client.call("get_goal")["result"]["goal"] == {"objective": "Ship it.", "token_budget": None}
        assert client.call("request", method="get_context_usage")["result"] == {"data": {}}
        assert "missing a required argument: 'title'" in client.call("rename")["error"]["message"]
        client.send(3, "start_turn", prompt="Two.")
        client.until(lambda message: "event" in message)
        last = finish(client.process)

    assert (first["result"]["status"], first["result"]["tokens_in"]) == ("completed", 100)
    assert first["reference"]["session_id"] == first["result"]["session_id"]
    assert heard()[2]["response"]["response"]["behavior"] == "allow"
    assert (last.status, last.lines[-1]["turn"], last.lines[-1]["result"]["status"]) == (0, 3, "closed")


def test_each_bad_line_gets_its_error():
    def request(method, **params):
        return json.dumps({"id": method, "method": method, "params": params})

    lines = {
        "\ufeff" + request("capabilities", harness="codex", backend="rpc") + "\r\n": None,
        "{": "is not valid JSON",
        "[]": "must be a JSON object",
        '{"id": NaN, "method": "close"}': "id: expected text or a whole number",
        request("start"): "Did you mean 'start_turn'?",
        request("interrupt"): "no session is open",
        request("open", harness="codex", backend="rpc", workdir=".", modle="m"): "Did you mean 'model'?",
    }
    replies = harness("session", input="\n".join(lines)).lines

    assert replies.pop(0)["result"]["features"]["goals"] == "native"
    assert len(replies) == len(lines) - 1
    assert [words for words in filter(None, lines.values()) if words not in str(replies).replace("\\", "")] == []


def test_requests_that_the_end_of_input_overtakes_get_their_errors(stub, workdir, census):
    with opened(workdir, executable=str(stub.executable(census.sleeper)), grace_seconds=0.1) as client:
        client.send(1, "start_turn", prompt="Go.")
        census.wait_for(1)
        replies = finish(client.process).lines

    assert {reply["id"]: reply["error"]["code"] for reply in replies} == {0: "session-closed", 1: "session-closed"}
    assert census.survivors() == []


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_signal_leaves_nothing(stub, workdir, census, number):
    with opened(workdir, executable=str(agent(stub, f"setsid {census.sleeper} & :"))) as client:
        client.send(1, "start_turn", prompt="Go.")
        census.wait_for(1)
        client.process.send_signal(number)
        if number == signal.SIGTERM:
            assert client.result_of(1)["result"]["status"] == "closed"
            assert client.process.wait(60) == 128 + number
        wait_until(lambda: not census.survivors())


@pytest.mark.real
def test_a_rehearsal(workdir, tmp_path):
    (tmp_path / "script.json").write_text('[{"say": "Hello."}]')
    with opened(workdir, "--rehearse", "--script", tmp_path / "script.json") as client:
        client.send(1, "start_turn", prompt="Hi.")
        result = client.result_of(1)["result"]
        (stored,) = client.call("list_sessions")["result"]
        history = client.call("history", reference=stored["reference"])["result"]

    assert (result["text"], result["rehearsal"]) == ("Hello.", True)
    assert history == [{"role": "user", "text": "Hi."}, {"role": "assistant", "text": "Hello."}]
