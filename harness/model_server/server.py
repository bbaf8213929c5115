"""The routes of a model server. Only calls and token counts go further; what else a CLI asks is answered here."""

from __future__ import annotations

import hmac
import os
from collections.abc import Awaitable, Callable

from harness.contract.script import HttpError
from harness.model_apis import Api, BadRequest, api_for
from harness.model_server.http import HttpRequest, HttpServer

_PROBE_PATHS = {"", "/v1", "/v1beta", "/health", "/api/hello"}


class ModelServer:
    """Serves all four APIs from now until `close()`, to clients that send its `key`.

    One that can spend nothing `trusts_this_user`: our own user's processes need no key.
    """

    def __init__(
        self,
        name: str,
        model: str,
        answer: Callable[[Api, HttpRequest], Awaitable[None]],
        *,
        trusts_this_user: bool = False,
        on_close: Callable[[], Awaitable[object]] | None = None,
    ) -> None:
        """`name` is for its errors, and `model` for its list. `answer` may raise `BadRequest` before it replies."""
        self.key = f"harness-{os.urandom(16).hex()}"
        self._name, self._model, self._answer, self._trusts_this_user = name, model, answer, trusts_this_user
        self._http = HttpServer(self._handle, on_close)
        self.url = self._http.url

    def close(self) -> None:
        self._http.close()

    async def _handle(self, request: HttpRequest) -> None:
        api = api_for(request.path, request.headers)
        try:
            await self._route(api, request)
        except BadRequest as error:
            await request.reply(error.status, api.error(HttpError(error.status, str(error))))

    async def _route(self, api: Api, request: HttpRequest) -> None:
        method, path = request.method, request.path
        if request.headers.get("upgrade", "").lower() == "websocket":
            raise BadRequest(426, f"{self._name} has no WebSocket transport; use HTTP.")
        if method == "HEAD" or (method == "GET" and path in _PROBE_PATHS):
            return await request.reply(200, {"status": "ok"})
        if not self._is_allowed(api, request):
            raise BadRequest(401, f"{self._name} needs its own API key from this client.")
        if method == "POST" and any(route and route.search(path) for route in (api.call_path, api.count_path)):
            return await self._answer(api, request)
        if method == "GET" and (name := path.partition("/models/")[2]):
            return await request.reply(200, api.model_card(name))
        if method == "GET" and path.endswith("/models"):
            return await request.reply(200, api.model_list(self._model))
        raise BadRequest(404 if method in ("GET", "POST") else 501, f"{self._name} has no {method} {path}.")

    def _is_allowed(self, api: Api, request: HttpRequest) -> bool:
        offered = (api.key_in(request.headers, request.query) or "").encode()
        if hmac.compare_digest(offered, self.key.encode()):
            return True
        if not self._trusts_this_user:
            return False
        from harness.model_server.peers import is_from_this_user

        return is_from_this_user(request.socket)
