"""What the scripted model says, as an HTTP response in the client's API. No I/O."""

from __future__ import annotations

import json
import re
import time
import uuid
from collections.abc import Iterator
from typing import NamedTuple

from harness.contract.script import HttpError
from harness.model_apis import Api
from harness.model_apis.documents import encode
from harness.model_apis.pieces import Arguments, CallStart, Piece, Start, Stop, Text, Usage
from harness.scripted_model.exchange import Reply, Request


class Answer(NamedTuple):
    status: int
    headers: dict[str, str]
    """With `content-type`, and all names in lower case."""
    chunks: list[bytes]

    @property
    def is_stream(self) -> bool:
        return self.headers["content-type"] == "text/event-stream"


def render(api: Api, request: Request, query: str, outcome: Reply | HttpError) -> Answer:
    """The response to `request`, for what `Playback.answer` gave."""
    form = api.form(request.path, query, request.body)
    writer = api.writer(request.body, form)
    headers = {"content-type": "text/event-stream" if form == "events" else "application/json"}
    if isinstance(outcome, Reply):
        chunks = [*map(writer.write, _pieces(api, request, outcome)), writer.finish()]
        return Answer(200, headers, [chunk for chunk in chunks if chunk])
    scripted = {name.lower(): value for name, value in outcome.headers.items()}
    if outcome.in_stream and request.stream:
        return Answer(200, headers | scripted, [writer.fail(outcome)])
    return Answer(outcome.status, {"content-type": "application/json"} | scripted, [encode(api.error(outcome))])


def _pieces(api: Api, request: Request, reply: Reply) -> Iterator[Piece]:
    id = uuid.uuid4().hex[:24]  # Random, so that a session resumed on another model never repeats one.
    yield Usage(reply.tokens.spend)  # First, since a real stream opens with the count of the input.
    yield Start(id, request.model, int(time.time()))
    if reply.text or reply.call is None:
        yield from map(Text, _deltas(reply.text))
    if call := reply.call:
        yield CallStart(0, api.call_id_prefix + id, call.name)
        yield from (Arguments(0, text) for text in _deltas(json.dumps(call.arguments, ensure_ascii=False)))
    yield Stop("tool_calls" if reply.call else "length" if reply.truncated else "end")


def _deltas(text: str) -> list[str]:
    """Cut text into about three pieces to stream. Empty text is one empty piece."""
    return re.findall(f".{{1,{len(text) // 3 + 1}}}", text, re.DOTALL) or [""]
