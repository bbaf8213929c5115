"""One client's connection: routes its requests and writes the answers as HTTP."""

from __future__ import annotations

import json
import socket
import threading
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from typing import Any, NoReturn
from urllib.parse import parse_qs, unquote

from harness.contract.script import HttpError
from harness.scripted_model.access import carries_key, is_from_this_user
from harness.scripted_model.apis import api_for
from harness.scripted_model.apis.api import Api
from harness.scripted_model.body import read_json
from harness.scripted_model.exchange import BadRequest, Json, Request, refusing_malformed
from harness.scripted_model.playback import Playback

_PROBE_PATHS = {"", "/v1", "/v1beta", "/health", "/api/hello"}
_NEEDS_KEY = "The scripted model needs its own API key from this client. That is `ScriptedModel.key`."
_STALL_POLL_SECONDS = 0.05
_CHARACTERS_PER_TOKEN = 4


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def __init__(self, playback: Playback, key: str, closing: threading.Event, *args: Any) -> None:
        self._playback = playback
        self._key = key
        self._closing = closing
        super().__init__(*args)  # Last, as it serves the whole connection.

    def do_POST(self) -> None:
        path, headers = self._path_and_headers()
        api = api_for(path, headers)
        try:
            if not self._is_allowed(headers):
                self._refuse_unread(headers, 401, _NEEDS_KEY)
            elif api.call_path.search(path):
                self._call_model(api, path, headers, read_json(self.rfile, headers))
            elif api.count_path and api.count_path.search(path):
                size = len(json.dumps(read_json(self.rfile, headers)))
                self._send_json(200, api.token_count(size // _CHARACTERS_PER_TOKEN + 1))
            else:
                self._refuse_unread(headers, 404, f"The scripted model has no POST {path}.")
        except BadRequest as error:
            self.close_connection = True  # Part of the body may be unread.
            self._refuse(api, error.status, str(error))

    def do_GET(self) -> None:
        path, headers = self._path_and_headers()
        api = api_for(path, headers)
        _, is_model, name = path.partition("/models/")
        if headers.get("upgrade", "").lower() == "websocket":
            self._refuse(api, 426, "The scripted model has no WebSocket transport; use HTTP.")
        elif path in _PROBE_PATHS or self.command == "HEAD":
            self._send_json(200, {"status": "ok"})
        elif not self._is_allowed(headers):
            self._refuse(api, 401, _NEEDS_KEY)
        elif is_model:
            self._send_json(200, api.model_card(name))
        elif path.endswith("/models"):
            self._send_json(200, api.model_list())
        else:
            self._refuse(api, 404, f"The scripted model has no GET {path}.")

    do_HEAD = do_GET

    def send_error(self, code: int, message: str | None = None, explain: str | None = None) -> None:
        """Faults in the HTTP itself, such as an unknown method, are told in JSON like all others."""
        self.close_connection = True
        self._send_json(code, {"error": {"message": message or explain}})

    def log_message(self, format: str, *args: Any) -> None:
        """Stay off the caller's stderr."""

    def _path_and_headers(self) -> tuple[str, dict[str, str]]:
        path = unquote(self.path.partition("?")[0]).rstrip("/")
        return path, {name.lower(): value for name, value in self.headers.items()}

    def _is_allowed(self, headers: dict[str, str]) -> bool:
        return carries_key(self._key, headers, self.path.partition("?")[2]) or is_from_this_user(self.connection)

    def _refuse_unread(self, headers: dict[str, str], status: int, message: str) -> NoReturn:
        with suppress(BadRequest):  # Unread, the body would reset the connection on closing.
            read_json(self.rfile, headers)
        raise BadRequest(status, message)

    def _call_model(self, api: Api, path: str, headers: dict[str, str], body: Json) -> None:
        request = _parse_request(api, path, headers, body)
        answer = self._playback.answer(api, request, self._stall)
        if isinstance(answer, HttpError) and answer.in_stream and request.stream:
            self._send_events(api, api.error_events(answer), answer.headers)
        elif isinstance(answer, HttpError):
            self._send_json(answer.status, api.error(answer), answer.headers)
        elif request.stream:
            self._send_events(api, api.events(request, answer), {})
        else:
            self._send_json(200, api.whole(request, answer))

    def _stall(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while (remaining := deadline - time.monotonic()) > 0:
            if self._closing.wait(min(remaining, _STALL_POLL_SECONDS)) or self._client_has_left():
                raise ConnectionAbortedError

    def _client_has_left(self) -> bool:
        try:
            return not self.connection.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT)
        except BlockingIOError:
            return False

    def _refuse(self, api: Api, status: int, message: str) -> None:
        self._send_json(status, api.error(HttpError(status, message)))

    def _send_json(self, status: int, document: object, headers: Mapping[str, str] | None = None) -> None:
        data = json.dumps(document).encode()
        self._send_head(
            status, {"Content-Type": "application/json", "Content-Length": str(len(data)), **(headers or {})}
        )
        if self.command != "HEAD":
            self.wfile.write(data)

    def _send_events(self, api: Api, events: Iterable[Json], headers: Mapping[str, str]) -> None:
        if api.streams_as_array(parse_qs(self.path.partition("?")[2])):
            self._send_json(200, list(events), headers)
            return
        self._send_head(200, {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked", **headers})
        for data in map(str.encode, api.frames(events)):
            self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
        self.wfile.write(b"0\r\n\r\n")

    def _send_head(self, status: int, headers: dict[str, str]) -> None:
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        if self.close_connection:
            self.send_header("Connection", "close")
        self.end_headers()


def _parse_request(api: Api, path: str, headers: dict[str, str], body: Json) -> Request:
    model = api.model(path, body)
    if not isinstance(model, str):
        raise BadRequest(400, "The request must name a model.")
    with refusing_malformed("tools"):
        tools = tuple(api.tools(body))
    return Request(api.name, path, model, api.is_stream(path, body), tools, headers, body)
