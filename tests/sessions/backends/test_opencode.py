"""The caller's server, played by a stand-in on loopback whose replies are written here, not recorded."""

import json
import queue
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import anyio
import pytest

from harness import HarnessError
from harness.sessions.options import OpenCodeOptions
from harness.sessions.session import open_session
from harness.sessions.spec import SessionSpec
from harness.sessions.stored import SessionReference

pytestmark = pytest.mark.anyio

REMOTE = "/only/on/the/server"
REPLIES = {
    "/session": {"id": "ses_1", "directory": REMOTE},
    "/session/ses_2": {"id": "ses_2", "directory": "/elsewhere"},
    "/path": {"directory": REMOTE},
    "/config/providers": {"providers": [{"id": "acme", "key": "sk-secret", "models": {"one": {}}}]},
}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        path = urlsplit(self.path).path
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.paths.append(path)
        if path.endswith("/message"):
            self.server.prompted.set()
            self.server.is_over.wait(60)
            return
        self.send_response(200)
        self.end_headers()
        if path != "/event":
            self.wfile.write(json.dumps(REPLIES[path]).encode())
            return
        while event := self.server.events.get(timeout=60):
            self.wfile.write(b"data: %s\r\n\r\n" % event)

    do_POST = do_GET

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("ALL_PROXY", "http://proxy.invalid")
    monkeypatch.delenv("NO_PROXY", raising=False)
    monkeypatch.delenv("no_proxy", raising=False)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.paths, server.events = [], queue.Queue()
        server.prompted, server.is_over = threading.Event(), threading.Event()
        server.events.put(b'{"type": "server.connected"}')
        options = OpenCodeOptions(f"http://127.0.0.1:{server.server_port}", "none")
        server.spec = SessionSpec("opencode", "rpc", REMOTE, opencode=options, timeout_seconds=60)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.events.put(None)
        server.is_over.set()
        server.shutdown()


async def test_closing_in_a_turn_drops_only_the_connection(server):
    async with await open_session(server.spec) as session:
        turn = session.start_turn("Go.")
        await anyio.to_thread.run_sync(server.prompted.wait, 60)

    assert (await turn.result).status == "closed"
    assert server.paths == ["/session", "/event", "/session/ses_1/message"]


@pytest.mark.parametrize(("event", "status"), [(None, "disconnected"), (b"nonsense", "protocol-error")])
async def test_a_broken_stream_ends_the_turn(server, event, status):
    async with await open_session(server.spec) as session:
        turn = session.start_turn("Go.")
        await anyio.to_thread.run_sync(server.prompted.wait, 60)
        server.events.put(event)

        assert (await turn.result).status == status


async def test_no_key_is_passed_on(server):
    async with await open_session(server.spec) as session:
        assert await session.list_models() == ["acme/one"]
        assert await session.request("GET /session") == REPLIES["/session"]
        for route in ("/config/providers", "/session/../config/providers"):
            with pytest.raises(HarnessError, match="a route below /session"):
                await session.request(f"GET {route}")


async def test_refusals(server):
    stored = SessionReference(harness="opencode", session_id="ses_2", workdir=REMOTE)
    options = server.spec.opencode
    for changes, complaint in [
        ({"resume": stored}, "is a session in /elsewhere"),
        ({"resume": replace(stored, endpoint="http://other.invalid")}, "is a session on http://other.invalid"),
        ({"resume": stored, "ephemeral": True}, "would delete"),
        ({"permission_policy": "read-only"}, "only to an opencode server that harness starts"),
        ({"inherit_env": False}, "only to an opencode server that harness starts"),
        ({"workdir": "relative"}, "must be absolute"),
        ({"opencode": replace(options, endpoint="http://me:sk-secret@127.0.0.1")}, "no credentials"),
        ({"opencode": replace(options, endpoint="127.0.0.1:4096")}, "expected an http or https URL"),
        ({"opencode": replace(options, auth="basic")}, "password: is needed"),
        ({"opencode": replace(options, password="sk-secret")}, "is 'none'"),
    ]:
        with pytest.raises(HarnessError, match=complaint) as refusal:
            await open_session(replace(server.spec, **changes))
        assert "sk-secret" not in str(refusal.value)
