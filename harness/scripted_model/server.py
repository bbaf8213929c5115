"""The listening socket and its threads, none of which outlives `close()`."""

from __future__ import annotations

import socket
import socketserver
import threading
from contextlib import suppress
from typing import Any

from harness.scripted_model.handler import Handler
from harness.scripted_model.playback import Playback

_POLL_SECONDS = 0.02


class Server(socketserver.TCPServer):
    """Serves each connection on a thread. Not an `HTTPServer`, which looks up the host's name as it binds."""

    request_queue_size = socket.SOMAXCONN

    def __init__(self, playback: Playback) -> None:
        self._closing = threading.Event()
        super().__init__(("127.0.0.1", 0), lambda *args: Handler(playback, self._closing, *args))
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
