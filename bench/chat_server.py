"""A Chat Completions server that streams numbered words. It prints its address, and ends when its stdin closes.

It shares no code with harness. The last message of a request is an `Order`, in JSON.
"""

from __future__ import annotations

import json
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

PROMPT_TOKENS = 1000
WAIT_SECONDS = 60


class Order(NamedTuple):
    name: str
    words: int
    delay_seconds: float = 0
    """From the request's last byte to the reply's first."""
    padding: int = 0
    """Bytes in each event that are no part of the text."""
    together: int = 1
    """After its first word, it waits until so many streams are open."""

    def word(self, number: int) -> str:
        return f"{self.name}{number} "


class _Server(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.words_sent: dict[str, int] = {}
        self.barriers: dict[int, threading.Barrier] = {}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Server

    def do_GET(self) -> None:
        """How far the stream of that name has come."""
        self._begin("application/json")
        self._send(json.dumps(self.server.words_sent[self.path.lstrip("/")]))
        self._send("")

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["content-length"]))
        arrived = time.monotonic()
        order = Order(*json.loads(json.loads(body)["messages"][-1]["content"]))
        time.sleep(max(0, arrived + order.delay_seconds - time.monotonic()))
        self._begin("text/event-stream")
        for number in range(order.words):
            self.server.words_sent[order.name] = number + 1
            self._event([{"index": 0, "delta": {"content": order.word(number)}}], obfuscation="x" * order.padding)
            if number == 0:
                self.server.barriers.setdefault(order.together, threading.Barrier(order.together)).wait(WAIT_SECONDS)
        self._event([{"index": 0, "delta": {}, "finish_reason": "stop"}])
        self._event([], usage={"prompt_tokens": PROMPT_TOKENS, "completion_tokens": order.words})
        self._send("data: [DONE]\n\n")
        self._send("")

    def log_message(self, *_: object) -> None:
        pass

    def _begin(self, content_type: str) -> None:
        self.send_response(200)
        self.send_header("content-type", content_type)
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()

    def _event(self, choices: list[object], **members: object) -> None:
        chunk = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "model": "words", "choices": choices}
        self._send(f"data: {json.dumps(chunk | members)}\n\n")

    def _send(self, text: str) -> None:
        self.wfile.write(f"{len(text):x}\r\n{text}\r\n".encode())


if __name__ == "__main__":
    server = _Server()
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print(f"http://127.0.0.1:{server.server_port}", flush=True)
    sys.stdin.read()
