"""Making calls through an `Exchange`, with a Chat server's replies written out by hand."""

import asyncio
import json
from dataclasses import dataclass

from harness.contract.script import CallTool
from harness.model_apis import Exchange, Overrides, api_named
from harness.scripted_model.answers import render
from harness.scripted_model.exchange import parse_request
from harness.scripted_model.playback import Playback
from tests.scripted_model.clients import ANTHROPIC, CHAT, GEMINI, RESPONSES, events

TRANSLATED = ANTHROPIC, RESPONSES, GEMINI
EVENTS, JSON = {"content-type": "text/event-stream"}, {"content-type": "application/json"}
TEXT = 'Two\n\ndata: "lines" \u2028 é 🙂'
USAGE = {
    "prompt_tokens": 1000,
    "completion_tokens": 70,
    "total_tokens": 1070,
    "prompt_tokens_details": {"cached_tokens": 300, "cache_write_tokens": 0},
    "completion_tokens_details": {"reasoning_tokens": 20},
}
PROMPTS = {
    ANTHROPIC: {"messages": [{"role": "user", "content": "Hi."}]},
    CHAT: {"messages": [{"role": "user", "content": "Hi."}]},
    RESPONSES: {"input": "Hi."},
    GEMINI: {"contents": [{"role": "user", "parts": [{"text": "Hi."}]}]},
}


def by_name(client):
    return getattr(client, "name", None)


def open_exchange(client, upstream=CHAT, *, stream=True, overrides=None, path=None, body=None, **members):
    request = client.body(stream, {"sh": {}}) | PROMPTS[client] | members
    path, _, query = (path or client.path(stream)).partition("?")
    body = json.dumps(request).encode() if body is None else body
    return Exchange(api_named(client.name), api_named(upstream.name), path, query, body, overrides or Overrides())


def translated(client, **members):
    exchange = open_exchange(client, **members)
    return json.loads(exchange.upstream_body), exchange.warnings


@dataclass
class Outcome:
    exchange: Exchange
    body: bytes

    @property
    def status(self):
        return self.exchange.head[0]

    @property
    def is_stream(self):
        return self.exchange.head[1]["content-type"] == "text/event-stream"

    @property
    def documents(self):
        return events(self.body.decode()) if self.is_stream else [json.loads(self.body)]

    @property
    def error(self):
        """The error that the client gets, which must be the last thing that it gets."""
        last = self.documents[-1]
        return last.get("response", last).get("error")

    @property
    def reply(self):
        reply = self.exchange.reply
        return {name: getattr(reply, name) for name in dir(reply) if not name.startswith("_") and name != "add"}


def answer(exchange, *parts, status=200, headers=EVENTS, broken=None):
    exchange.begin(status, headers)
    body = b""
    for part in parts:
        body += exchange.feed(part)
        assert exchange.head or not body
    return Outcome(exchange, body + exchange.end(broken))


def chunk(finish_reason=None, **delta):
    return {"id": "c1", "model": "served", "choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}


def call(arguments, name=None, **members):
    return chunk(tool_calls=[{"function": {"name": name, "arguments": arguments}, **members}])


def frames(*documents):
    return b"".join(b"data: %s\n\n" % json.dumps(document).encode() for document in documents)


def chat_stream(*chunks, finish_reason="stop", usage=USAGE):
    return frames(*chunks, chunk(finish_reason), {"choices": [], "usage": usage}) + b"data: [DONE]\n\n"


def completion(finish_reason="stop", **message):
    choice = {"index": 0, "message": {"role": "assistant", **message}, "finish_reason": finish_reason}
    return json.dumps({"id": "c1", "model": "served", "choices": [choice], "usage": USAGE}).encode()


BUSY_STREAM = chat_stream(
    chunk(role="assistant", content=""),
    chunk(reasoning_content="Let me "),
    chunk(reasoning_content="think."),
    chunk(content=TEXT),
    call('{"a":', "sh", index=0, id="one", extra_content={"google": {"thought_signature": "abc"}}),
    call('{"b":', "sh", index=1, id="two"),
    call(" 1}", index=0),
    call(" 2}", index=1),
    finish_reason="tool_calls",
)


def scripted(client, step=None, *, stream=True):
    """The scripted model's response in that API, and the tokens that it served."""
    api, playback = api_named(client.name), Playback([step or CallTool("sh", {"command": TEXT}, TEXT)], None)
    path, _, query = client.path(stream).partition("?")
    request = parse_request(api, path, {}, client.body(stream, {"sh": {}}))
    response = render(api, request, query, asyncio.run(playback.answer(api, request, asyncio.sleep)))
    return response, next((entry.spend for entry in playback.ledger), None)
