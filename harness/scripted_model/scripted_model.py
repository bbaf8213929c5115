"""The scripted model: behind a gateway, or on a port of its own."""

from __future__ import annotations

import asyncio
import json
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import Self
from urllib.parse import unquote

from harness.contract.script import Step
from harness.contract.usage import Spend
from harness.model_apis import Api, estimate_tokens
from harness.model_apis.documents import encode, parse_body
from harness.model_server.http import HttpRequest
from harness.model_server.server import ModelServer
from harness.model_server.upstream import Upstream, UpstreamReply, UpstreamRequest, at_once
from harness.scripted_model.answers import Answer, render
from harness.scripted_model.exchange import LedgerEntry, Request, parse_request
from harness.scripted_model.playback import Playback


class Scripted:
    """A script in play, with what has been asked and served."""

    def __init__(self, script: Sequence[Step], is_side_call: Callable[[Request], bool] | None) -> None:
        self._playback = Playback(script, is_side_call)

    @property
    def requests(self) -> list[Request]:
        """The model calls received so far, refused ones included. Token counts and probes are not calls."""
        return self._playback.requests

    @property
    def ledger(self) -> list[LedgerEntry]:
        """The replies served so far. Each is entered before its first byte is sent."""
        return self._playback.ledger

    @property
    def total(self) -> Spend:
        """The tokens of the whole ledger, side calls included."""
        return sum((entry.spend for entry in self.ledger), Spend(0, 0, 0, 0, 0))

    def extend(self, steps: Sequence[Step]) -> None:
        """Add steps to the end of the script, for a later turn."""
        self._playback.extend(steps)

    async def _answer(self, api: Api, path: str, query: str, headers: Mapping[str, str], body: bytes) -> Answer:
        document = parse_body(body, json.loads)  # It keeps half a surrogate pair as it came.
        if not api.call_path.search(path):
            return Answer(200, {"content-type": "application/json"}, [encode(api.token_count(estimate_tokens(body)))])
        request = parse_request(api, path, headers, document)
        return render(api, request, query, await self._playback.answer(api, request, asyncio.sleep))


class ScriptedUpstream(Scripted, Upstream):
    @asynccontextmanager
    async def post(self, request: UpstreamRequest) -> AsyncIterator[UpstreamReply]:
        path, _, query = request.target.partition("?")
        answer = await self._answer(request.api, unquote(path), query, request.headers, request.body)
        yield UpstreamReply(answer.status, answer.headers, at_once(answer.chunks))


class ScriptedModel(Scripted):
    """A model on a loopback port of its own, serving from now until `close()`. No thread of it outlives that.

    A client must send its `key`, unless it is a process of the same user. Any other gets a 401, and takes no step.

    Each request takes the next step of `script`. After the end, a last `Say` or `HttpError` repeats;
    any other last step is followed by a short closing `Say`.

    A side call, which a CLI makes for a title or a summary, takes no step. It gets a short answer, or the
    error if the next step is an `HttpError`. Unless `is_side_call` decides, it is any request that offers
    no tools when the script has a `CallTool` or an earlier request offered some.
    """

    def __init__(self, script: Sequence[Step], *, is_side_call: Callable[[Request], bool] | None = None) -> None:
        super().__init__(script, is_side_call)
        self._server = ModelServer("The scripted model", "scripted", self._serve, trusts_this_user=True)

    @property
    def url(self) -> str:
        """`http://127.0.0.1:PORT`. Clients may add `/v1` or `/v1beta`, or not."""
        return self._server.url

    @property
    def key(self) -> str:
        """The API key of this server alone. Keep it out of command lines, which other users can read."""
        return self._server.key

    def close(self) -> None:
        """Hang up on every client, even in a stall. The requests and the ledger stay readable."""
        self._server.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    async def _serve(self, api: Api, request: HttpRequest) -> None:
        answer = await self._answer(api, request.path, request.query, request.headers, await request.read())
        length = {} if answer.is_stream else {"content-length": str(sum(map(len, answer.chunks)))}
        request.begin_reply(answer.status, length | answer.headers)
        for chunk in answer.chunks:
            await request.write(chunk)
