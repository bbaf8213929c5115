"""Requests to an opencode server, and its stream of events."""

from __future__ import annotations

from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

import orjson

from harness.contract.addresses import is_loopback
from harness.contract.checks import invalid
from harness.parsers._fields import JsonObject, get_dict, text
from harness.parsers._framer import MAX_RECORD_BYTES, decode
from harness.parsers._sse import SseReader
from harness.sessions.options import OpenCodeOptions
from harness.sessions.supervisor import Refused, Supervisor

if TYPE_CHECKING:
    import httpx

USERNAME = "opencode"


class Client:
    """`on_disconnect` is awaited when the connection fails, and must end the session."""

    def __init__(
        self,
        server: OpenCodeOptions,
        directory: str,
        supervisor: Supervisor,
        on_disconnect: Callable[[str], Awaitable[None]],
    ) -> None:
        import httpx

        self._supervisor, self._on_disconnect, self._directory = supervisor, on_disconnect, directory
        self._http = httpx.AsyncClient(
            base_url=server.endpoint,
            auth=(server.username or USERNAME, server.password) if server.password else None,
            timeout=None,
            trust_env=not is_loopback(server.endpoint),
            # The server drops idle connections, and a request that meets such a one cannot safely be repeated.
            limits=httpx.Limits(max_keepalive_connections=0),
        )

    async def call(self, verb: str, path: str, data: Mapping[str, Any] | None = None, *, bounded: bool = True) -> Any:
        """The reply's JSON. `data` is the query of a GET, and the body of any other request."""
        with self._supervisor.deadline(f"{verb} {path}", bounded=bounded):
            async with self._exchange(verb, path, data or {}) as response:
                content = await response.aread()
        try:
            return orjson.loads(content or b"null")
        except orjson.JSONDecodeError:
            raise Refused(f"{verb} {path}", "the reply is not JSON") from None

    async def listen(self, on_event: Callable[[JsonObject], object]) -> None:
        """Pass on the server's events until it hangs up."""
        supervisor = self._supervisor
        reader = SseReader(lambda: supervisor.protocol_error(f"an event is over {MAX_RECORD_BYTES >> 20} MiB"))
        async with self._exchange("GET", "/event", {}) as response:
            async for chunk in response.aiter_bytes():
                for data in filter(None, reader.feed(chunk)):
                    if (event := decode(data)) is not None:
                        on_event(event)
                    else:
                        supervisor.protocol_error("an event is not a JSON object")
                supervisor.notify()
        await self._on_disconnect("it ended its stream of events")

    async def close(self) -> None:
        await self._http.aclose()

    @asynccontextmanager
    async def _exchange(self, verb: str, path: str, data: Mapping[str, Any]) -> AsyncIterator[httpx.Response]:
        import httpx

        query, body = (data, None) if verb == "GET" else ({}, data)
        try:
            async with self._http.stream(
                verb, path, params={**query, "directory": self._directory}, json=body
            ) as reply:
                if not reply.is_success:
                    raise Refused(f"{verb} {path}", _error_message(reply.status_code, await reply.aread()))
                yield reply
        except httpx.RequestError as error:
            await self._on_disconnect(str(error) or type(error).__name__)
            self._supervisor.check()


def check_server(server: OpenCodeOptions) -> None:
    """The endpoint is never quoted, since a wrong one may hold a secret."""
    try:
        url = urlsplit(server.endpoint)
        is_sound = url.scheme in ("http", "https") and url.hostname and url.port != 0 and server.endpoint.isprintable()
    except ValueError:
        is_sound = False
    if not is_sound or url.username is not None or url.query or url.fragment:
        invalid("opencode.endpoint", "expected an http or https URL with no credentials, query or fragment")
    if server.auth == "basic" and not server.password:
        invalid("opencode.password", "is needed with auth='basic'")
    if server.auth == "none" and (server.username or server.password):
        invalid("opencode.auth", "is 'none', but a username or password is given")


def _error_message(status: int, content: bytes) -> str:
    if status == 401:
        return "the server wants another username or password"
    error = decode(content) or {}
    return text(get_dict(error, "data").get("message")) or text(error.get("message")) or f"the server answered {status}"
