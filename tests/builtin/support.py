"""A loopback server that sends whatever a test queues, for what the scripted model is too well-behaved to send."""

import json
import threading
from collections import defaultdict, deque
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import pytest

from harness.builtin.errors import ToolError

KEY = "a-dummy-key-for-these-tests"
USAGE = {"input_tokens": 10, "output_tokens": 2}


class Received(NamedTuple):
    path: str
    headers: object
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class Service(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.replies = defaultdict(deque)
        self.received = []
        threading.Thread(target=self.serve_forever, args=[0.005], daemon=True).start()

    def queue(self, path, body, status=200):
        self.replies[path].append((status, body if isinstance(body, bytes) else json.dumps(body).encode()))

    def at(self, path):
        return [request for request in self.received if request.path == path]

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.received.append(
            Received(self.path, self.headers, self.rfile.read(int(self.headers["Content-Length"])))
        )
        replies = self.server.replies[self.path]
        status, body = replies.popleft() if replies else (404, b"nothing was queued")
        self.send_response(status)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def stream(*events):
    return "".join(f"data: {json.dumps(event, ensure_ascii=False)}\r\n\r\n" for event in events).encode()


def reply(*items, usage=USAGE):
    done = ({"type": "response.output_item.done", "item": item} for item in items)
    return stream(*done, {"type": "response.completed", "response": {"usage": usage}})


def message(text):
    return {"type": "message", "content": [{"type": "output_text", "text": text}]}


def use(toolbox, tool, **arguments):
    return toolbox.run(tool, json.dumps(arguments))


def error_of(toolbox, tool, **arguments):
    with pytest.raises(ToolError) as error:
        use(toolbox, tool, **arguments)
    return str(error.value)
