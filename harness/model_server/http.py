"""An HTTP/1.1 server on a loopback port, with a thread and an event loop of its own.

So it goes on serving while its owner blocks. Each connection is a task that takes one request after another:

    read the head ──> the handler reads the body, and replies ──> the next request, or close

Once the body is read, a client that hangs up cancels its handler, and with it whatever the handler is waiting for.
"""

from __future__ import annotations

import asyncio
import errno
import gzip
import io
import socket
import threading
import zlib
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from http import HTTPStatus
from typing import Any
from urllib.parse import unquote

import h11

from harness.model_apis import MAX_BODY_BYTES, BadRequest
from harness.model_apis.documents import encode

_READ_BYTES = 1 << 18
_LINGER_SECONDS = 2
_REASONS = {status.value: status.phrase for status in HTTPStatus}


class HttpRequest:
    """One request, and the way to reply to it. The names in `headers` are in lower case."""

    def __init__(self, connection: _Connection, head: h11.Request) -> None:
        path, _, self.query = head.target.decode("latin-1").partition("?")
        self.method, self.path = head.method.decode(), unquote(path).rstrip("/")
        self.headers = {name.decode(): value.decode("latin-1") for name, value in head.headers}
        self.has_begun_reply = False
        self._connection = connection

    @property
    def socket(self) -> socket.socket:
        return self._connection.writer.get_extra_info("socket")  # type: ignore[no-any-return]

    async def read(self) -> bytes:
        """The body, decompressed. Raises `BadRequest`."""
        _check_size(int(self.headers.get("content-length", 0)))
        body = await self._connection.read_body()
        return _decompress(body, self.headers.get("content-encoding", "identity").lower())

    async def reply(self, status: int, document: object, headers: Mapping[str, str] | None = None) -> None:
        """The whole reply, as JSON."""
        await self._connection.send_json(status, document, headers or {}, has_body=self.method != "HEAD")

    def begin_reply(self, status: int, headers: Mapping[str, str]) -> None:
        """The head goes out with the first `write`. The body ends when the handler returns."""
        self.has_begun_reply = True
        self._connection.queue(_head(status, headers))

    async def write(self, data: bytes) -> None:
        """Waits while the client is behind."""
        if data:  # An empty chunk would end the body.
            self._connection.queue(h11.Data(data))
        self._connection.send()
        await self._connection.writer.drain()


Handler = Callable[[HttpRequest], Awaitable[None]]


class HttpServer:
    """Serves from now until `close()`. Raises `OSError` if there is no socket or thread for it."""

    def __init__(self, handler: Handler, on_close: Callable[[], Awaitable[object]] | None = None) -> None:
        self._handler, self._on_close = handler, on_close
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=socket.SOMAXCONN)
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        self._loop = asyncio.SelectorEventLoop()
        self._closing: asyncio.Future[None] = self._loop.create_future()
        self._clients: set[asyncio.Task[Any]] = set()
        self._thread = threading.Thread(target=self._run, name="harness-model-server", daemon=True)
        try:
            self._thread.start()
        except RuntimeError as error:
            self._listener.close()
            self._loop.close()
            raise OSError(errno.EAGAIN, str(error)) from None

    def close(self) -> None:
        """Hang up on every client, and end the thread. It may be called again."""
        with suppress(RuntimeError):  # The loop is closed already.
            self._loop.call_soon_threadsafe(self._closing.cancel)
        self._thread.join()

    def _run(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._serve())

    async def _serve(self) -> None:
        server = await asyncio.start_server(self._serve_client, sock=self._listener, backlog=socket.SOMAXCONN)
        await asyncio.wait([self._closing])
        server.close()
        while self._clients:
            for client in self._clients:
                client.cancel()
            await asyncio.wait(self._clients)
        if self._on_close:
            await self._on_close()

    async def _serve_client(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        task = asyncio.current_task()
        assert task is not None
        self._clients.add(task)
        try:
            with suppress(OSError, asyncio.CancelledError):  # A client may hang up at any moment.
                await _Connection(reader, writer, task).serve(self._handler)
        finally:
            self._clients.discard(task)
            writer.transport.abort()


class _Connection:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, task: asyncio.Task[Any]) -> None:
        self.writer = writer
        self._reader, self._task = reader, task
        self._h11 = h11.Connection(h11.SERVER)
        self._watcher: asyncio.Task[None] | None = None
        self._queued: list[bytes] = []
        writer.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    async def serve(self, handler: Handler) -> None:
        try:
            while isinstance(head := await self._receive(), h11.Request):
                await self._handle(handler, HttpRequest(self, head))
                if self._h11.their_state is h11.SEND_BODY and not _has_body(head):
                    self._h11.next_event()
                if self._h11.states != {h11.CLIENT: h11.DONE, h11.SERVER: h11.DONE}:
                    break
                self._h11.start_next_cycle()
        except BadRequest as error:  # In the HTTP itself, so it is in no API's words.
            await self.send_json(error.status, {"error": {"message": str(error)}}, {"Connection": "close"})
        await self._linger()

    async def read_body(self) -> bytes:
        if self._h11.they_are_waiting_for_100_continue:
            self.send(h11.InformationalResponse(status_code=100, headers=[]))
        body = bytearray()
        while isinstance(event := await self._receive(), h11.Data):
            _check_size(len(body) + len(event.data))
            body += event.data
        self._watcher = asyncio.create_task(self._watch_for_hangup())
        return bytes(body)

    async def send_json(
        self, status: int, document: object, headers: Mapping[str, str], *, has_body: bool = True
    ) -> None:
        data = encode(document)
        ours = {"Content-Type": "application/json", "Content-Length": str(len(data))}
        if self._h11.their_state is not h11.DONE and status >= 400:  # Part of the body may be unread.
            ours["Connection"] = "close"
        self.send(_head(status, {**ours, **headers}), h11.Data(data if has_body else b""), h11.EndOfMessage())
        await self.writer.drain()

    def queue(self, *events: h11.Event) -> None:
        self._queued += (self._h11.send(event) or b"" for event in events)

    def send(self, *events: h11.Event) -> None:
        """What is queued and then `events`, in one write."""
        self.queue(*events)
        self.writer.write(b"".join(self._queued))
        self._queued.clear()

    async def _handle(self, handler: Handler, request: HttpRequest) -> None:
        try:
            await handler(request)
            if self._h11.our_state is h11.SEND_BODY:
                self.send(h11.EndOfMessage())
        finally:
            if watcher := self._watcher:
                self._watcher = None
                watcher.cancel()
                await asyncio.wait([watcher])

    async def _receive(self) -> object:
        try:
            while (event := self._h11.next_event()) is h11.NEED_DATA:
                self._h11.receive_data(await self._reader.read(_READ_BYTES))
        except h11.RemoteProtocolError as error:
            raise BadRequest(error.error_status_hint, f"The request is not valid HTTP: {error}") from error
        return event

    async def _watch_for_hangup(self) -> None:
        with suppress(OSError):
            if next_request := await self._reader.read(_READ_BYTES):
                self._h11.receive_data(next_request)
                return
        self._task.cancel()

    async def _linger(self) -> None:
        """To close with unread data would reset the connection, and the client would lose the reply."""
        self.writer.write_eof()
        self.writer.transport.set_write_buffer_limits(0)
        await self.writer.drain()
        with suppress(TimeoutError):
            async with asyncio.timeout(_LINGER_SECONDS):
                while await self._reader.read(_READ_BYTES):
                    pass


def _head(status: int, headers: Mapping[str, str]) -> h11.Response:
    encoded = [(name.encode(), value.encode()) for name, value in headers.items()]
    return h11.Response(status_code=status, headers=encoded, reason=_REASONS.get(status, ""))


def _has_body(head: h11.Request) -> bool:
    return any(name in (b"content-length", b"transfer-encoding") and value != b"0" for name, value in head.headers)


def _check_size(size: int) -> None:
    if size > MAX_BODY_BYTES:
        raise BadRequest(413, f"The request body is over the limit of {MAX_BODY_BYTES >> 20} MiB.")


def _decompress(body: bytes, encoding: str) -> bytes:
    if encoding == "identity":
        return body
    if encoding != "gzip":
        raise BadRequest(415, f"Content-Encoding {encoding} is not supported; use gzip or none.")
    try:
        body = gzip.GzipFile(fileobj=io.BytesIO(body)).read(MAX_BODY_BYTES + 1)
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise BadRequest(400, f"The request body cannot be read as gzip: {error}") from error
    _check_size(len(body))
    return body
