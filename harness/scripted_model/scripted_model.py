"""The scripted model and its server. No thread of it outlives `close()`."""

from __future__ import annotations

import socket
import socketserver
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, Self

from harness.contract.script import Step
from harness.contract.usage import Spend
from harness.scripted_model.access import new_key
from harness.scripted_model.exchange import LedgerEntry, Request
from harness.scripted_model.handler import Handler
from harness.scripted_model.playback import Playback

_POLL_SECONDS = 0.02


class ScriptedModel:
    """A model on a loopback port of its own, serving from now until `close()`.

    A client must send its `key`, unless it is a process of the same user. Any other gets a 401, and takes no step.

    Each request takes the next step of `script`. After the end, a last `Say` or `HttpError` repeats;
    any other last step is followed by a short closing `Say`.

    A side call, which a CLI makes for a title or a summary, takes no step. It gets a short answer, or the
    error if the next step is an `HttpError`. Unless `is_side_call` decides, it is any request that offers
    no tools when the script has a `CallTool` or an earlier request offered some.
    """

    def __init__(self, script: Sequence[Step], *, is_side_call: Callable[[Request], bool] | None = None) -> None:
        self._playback = Playback(script, is_side_call)
        self._server = _Server(self._playback)

    @property
    def url(self) -> str:
        """`http://127.0.0.1:PORT`. Clients may add `/v1` or `/v1beta`, or not."""
        return self._server.url

    @property
    def key(self) -> str:
        """The API key of this server alone. Keep it out of command lines, which other users can read."""
        return self._server.key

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

    def close(self) -> None:
        """Hang up on every client, even in a stall. The requests and the ledger stay readable."""
        self._server.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()


class _Server(socketserver.TCPServer):
    """Serves each connection on a thread. Not an `HTTPServer`, which looks up the host's name as it binds."""

    request_queue_size = socket.SOMAXCONN

    def __init__(self, playback: Playback) -> None:
        self._closing = threading.Event()
        self.key = new_key()
        super().__init__(("127.0.0.1", 0), lambda *args: Handler(playback, self.key, self._closing, *args))
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self._clients: dict[threading.Thread, socket.socket] = {}
        self._listener = threading.Thread(
            target=self.serve_forever, args=(_POLL_SECONDS,), name="scripted-model", daemon=True
        )
        self._listener.start()

    def close(self) -> None:
        self._closing.set()
        self.shutdown()
        self._listener.join()
        self.server_close()
        for thread, connection in self._clients.items():
            with suppress(OSError):  # Already closed.
                connection.shutdown(socket.SHUT_RDWR)
            thread.join()

    def process_request(self, request: Any, client_address: Any) -> None:
        thread = threading.Thread(
            target=self._serve, args=(request, client_address), name="scripted-model-client", daemon=True
        )
        thread.start()
        self._clients = {other: client for other, client in self._clients.items() if other.is_alive()}
        self._clients[thread] = request

    def _serve(self, connection: socket.socket, address: tuple[str, int]) -> None:
        with connection, suppress(OSError):  # A client may hang up at any moment.
            self.finish_request(connection, address)
