"""The providers' own Python clients, on what an `Exchange` makes of a Chat server's replies."""

import json
import os
import subprocess
import threading
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import TCPServer

import pytest

from harness.contract.script import Say
from harness.model_apis import Exchange, Overrides, api_for, api_named
from tests.model_apis.calls import BUSY_STREAM, EVENTS, JSON, TEXT, answer, scripted
from tests.scripted_model.clients import CHAT

pytestmark = pytest.mark.real

each_form = pytest.mark.parametrize("stream", [True, False])


class Gateway(BaseHTTPRequestHandler):
    def do_POST(self):
        path, _, query = self.path.partition("?")
        body = self.rfile.read(int(self.headers["content-length"]))
        exchange = Exchange(api_for(path, {}), api_named("openai-chat"), path, query, body, Overrides())
        sent = json.loads(exchange.upstream_body)
        if exchange.model == "again":
            self.server.returned.append(sent["messages"][-1])
        status, reply = chat_reply(exchange.model, bool(sent.get("stream")), "/chat/" in path)
        outcome = answer(exchange, reply, status=status, headers=EVENTS if reply.startswith(b"data") else JSON)
        self.send_response(outcome.status)
        self.send_header("content-type", exchange.head[1]["content-type"])
        self.end_headers()
        self.wfile.write(outcome.body)


def chat_reply(case, stream, is_passed_through):
    if case == "throttled":
        return 429, b'{"error": {"message": "Wait."}}'
    said = b"".join(scripted(CHAT, Say(TEXT), stream=stream)[0].chunks)
    if case == "cut":
        return 200, said[: len(said) // 2]
    return 200, said if is_passed_through else BUSY_STREAM


@pytest.fixture(scope="module")
def heard():
    python = Path(os.environ["HARNESS_TEST_CACHE"], "virtualenvs/model-sdks/bin/python")
    with TCPServer(("127.0.0.1", 0), Gateway) as server:
        server.returned = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        argv = [python, Path(__file__).with_name("official_clients.py"), f"http://127.0.0.1:{server.server_address[1]}"]
        try:
            printed = subprocess.run(argv, stdout=subprocess.PIPE, check=True, timeout=100).stdout
        finally:
            server.shutdown()
    return json.loads(printed) | {"returned": server.returned}


@each_form
@pytest.mark.parametrize("client", ["messages", "responses", "gemini"])
def test_a_translated_reply_is_parsed(heard, client, stream):
    calls = [["one", "sh", {"a": 1}], ["two", "sh", {"b": 2}]]
    expected = {"text": TEXT, "reasoning": "Let me think.", "calls": calls, "tokens": [1000, 70]}
    assert heard[f"{client} busy {stream}"] == expected


@each_form
def test_a_reply_that_passes_through_is_parsed(heard, stream):
    spent = scripted(CHAT)[1]
    assert heard[f"chat busy {stream}"] == {"text": TEXT, "tokens": [spent.tokens_in, spent.tokens_out]}


def test_reasoning_and_signatures_survive_the_clients(heard):
    signature = {"google": {"thought_signature": "abc"}}
    kept = [(message["reasoning_content"], message["tool_calls"][0]["extra_content"]) for message in heard["returned"]]
    assert kept == [("Let me think.", signature)] * 6


@each_form
@pytest.mark.parametrize("client", ["messages", "responses", "chat", "gemini"])
def test_failures_are_errors_of_the_clients_own(heard, client, stream):
    throttled = heard[f"{client} throttled {stream}"]["error"]
    assert throttled.startswith("ClientError: 429" if client == "gemini" else "RateLimitError")
    assert "Wait." in throttled
    assert "The endpoint's reply" in heard[f"{client} cut {stream}"]["error"]
