import json
import shlex
import socket
import socketserver
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler
from pathlib import Path

from harness import Endpoint
from harness.rehearsal import CallTool
from tests.support.agents import MODEL, START, result, say

KEY = "sk-the-users-own-key-0123456789"
LOOP = shlex.join([sys.executable, "-I", "-S", str(Path(__file__).with_name("agent.py"))])
END = say({**result(), "modelUsage": {}})
"""A closing record with no usage, so that only the gateway knows of any."""


def shell(command):
    return CallTool("Bash", {"command": command})


def spec_at(stub, url, *commands, api="openai-chat", endpoint=None, **fields):
    """A stub CLI that runs the agent's loop, or `commands`, with its endpoint at `url`."""
    endpoint = Endpoint(url, api, **(endpoint or {}))
    return stub.spec(START, *(commands or [LOOP]), END, **{"model": MODEL, "endpoint": endpoint, **fields})


def chat_reply(text="Done.", **members):
    choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
    usage = {"prompt_tokens": 1000, "completion_tokens": 10}
    return {"id": "1", "object": "chat.completion", "model": "served", "choices": [choice], "usage": usage, **members}


class Provider(BaseHTTPRequestHandler):
    def do_POST(self):
        self.body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.seen.append(self)
        self.server.answer(self)

    def reply(self, document, status=200, **headers):
        self.send_response(status)
        for name, value in {"content-type": "application/json", **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(document if isinstance(document, bytes) else json.dumps(document).encode())

    def wait_for_hangup(self):
        self.connection.settimeout(60)
        self.was_hung_up_on = self.connection.recv(1, socket.MSG_PEEK) == b""

    def log_message(self, *_):
        pass


@contextmanager
def provider(answer=lambda call: call.reply(chat_reply()), tls=None):
    """A server that does whatever `answer` does. It has the calls that it has `seen`, and its `url`."""
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Provider) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.daemon_threads, server.answer, server.seen = True, answer, []
        server.url = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
