"""Signing in with ChatGPT: OAuth's authorization code flow with PKCE (RFC 7636), as OpenAI's Codex CLI does it."""

import base64
import hashlib
import json
import os
import queue
import re
import secrets
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl

import httpx

from harness.builtin.client import CONNECTION_FAULTS, new_client
from harness.builtin.errors import AgentError
from harness.parsers._fields import count, get_dict, text

CALLBACK_PORT = 1455
"""The one that the service knows for this client."""
APPROVAL_TIMEOUT_SECONDS = 600
_CLIENT_ID = "app_EMoamEEZ73f0CkXaXp7hrann"  # Codex's. It is public, and no secret goes with it.
_CALLBACK_PATH = "/auth/callback"
_ACCOUNT_CLAIM = "https://api.openai.com/auth"
_TIMEOUT_SECONDS = 30


@dataclass(frozen=True)
class SignIn:
    access_token: str = field(repr=False)
    refresh_token: str = field(repr=False)
    account_id: str
    email: str | None
    expires_at: int | None
    """When the access token does, in Unix time."""

    @property
    def is_sound(self) -> bool:
        return all(map(is_token, (self.access_token, self.refresh_token, self.account_id)))


def sign_in(visit: Callable[[str], object], port: int = CALLBACK_PORT) -> SignIn:
    """`visit` gets the address at which the person agrees. Their browser then brings a code to `port`."""
    verifier, state = secrets.token_urlsafe(64), secrets.token_urlsafe(32)
    challenge = base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest()).rstrip(b"=").decode()
    with _CallbackServer(port, state) as server:
        client = {"client_id": _CLIENT_ID, "redirect_uri": f"http://localhost:{server.server_port}{_CALLBACK_PATH}"}
        query = {
            "response_type": "code",
            "scope": "openid profile email offline_access",
            "code_challenge": challenge,
            "code_challenge_method": "S256",
            "state": state,
            "id_token_add_organizations": "true",
            "codex_cli_simplified_flow": "true",
            "originator": "harness",
        }
        visit(str(_service("/oauth/authorize").copy_merge_params(client | query)))
        code = server.wait_for_code()
    grant = {"grant_type": "authorization_code", "code": code, "code_verifier": verifier}
    return _from_tokens(_request_tokens(data=client | grant), SignIn("", "", "", None, None))


def renew(old: SignIn) -> SignIn:
    grant = {"client_id": _CLIENT_ID, "grant_type": "refresh_token", "refresh_token": old.refresh_token}
    return _from_tokens(_request_tokens(json=grant), old)


def address(variable: str, default: str, path: str) -> httpx.URL:
    """`path` at a service, which `variable` may move."""
    with suppress(httpx.InvalidURL):
        base = httpx.URL(os.environ.get(variable, "").strip() or default)
        if base.scheme in ("http", "https") and base.host:
            return base.copy_with(path=base.path.rstrip("/") + path)
    raise AgentError("provider", f"{variable} must be a URL that starts with https:// or http://")


def is_token(value: str) -> bool:
    """Whether it can go in a header. The error for one that cannot would quote it."""
    return re.fullmatch(r"[!-~]+", value) is not None


def _service(path: str) -> httpx.URL:
    return address("HARNESS_AUTH_URL", "https://auth.openai.com", path)


def _request_tokens(**body: Any) -> dict[str, Any]:
    try:
        with new_client(_TIMEOUT_SECONDS) as client:
            response = client.post(_service("/oauth/token"), **body)
    except CONNECTION_FAULTS as error:
        raise AgentError("provider", f"the sign-in service could not be reached: {error}", True) from None
    # Its own words are left out, since they may quote a token.
    if response.is_server_error or response.status_code == 429:
        raise AgentError("provider", f"the sign-in service failed with HTTP {response.status_code}", True)
    if not response.is_success:
        raise AgentError("auth", f"the sign-in was refused with HTTP {response.status_code}. Run `harness auth login`.")
    with suppress(ValueError):
        return get_dict(response.json())
    return {}


def _from_tokens(tokens: dict[str, Any], old: SignIn) -> SignIn:
    """A renewal may leave out what has not changed."""
    access_token, identity = text(tokens.get("access_token")) or "", _claims(tokens.get("id_token"))
    new = SignIn(
        access_token,
        text(tokens.get("refresh_token")) or old.refresh_token,
        text(get_dict(identity, _ACCOUNT_CLAIM).get("chatgpt_account_id")) or old.account_id,
        text(identity.get("email")) or old.email,
        count(_claims(access_token).get("exp")) or None,
    )
    if not new.is_sound:
        raise AgentError("auth", "the sign-in service did not send the tokens of a ChatGPT account")
    return new


def _claims(token: object) -> dict[str, Any]:
    """What a JWT says. Its signature is not checked: it came straight from its issuer, and grants nothing here."""
    with suppress(ValueError, IndexError):
        return get_dict(json.loads(base64.urlsafe_b64decode((text(token) or "").split(".")[1] + "==")))
    return {}


class _CallbackServer(ThreadingHTTPServer):
    """Threaded, because a browser opens spare connections and leaves them idle."""

    def __init__(self, port: int, state: str) -> None:
        try:
            super().__init__(("127.0.0.1", port), _Callback)
        except OSError as error:
            raise AgentError("auth", f"cannot listen on port {port} for the browser: {error.strerror}") from None
        self.state = state
        self.replies: queue.SimpleQueue[dict[str, str]] = queue.SimpleQueue()
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def wait_for_code(self) -> str:
        try:
            reply = self.replies.get(timeout=APPROVAL_TIMEOUT_SECONDS)
        except queue.Empty:
            raise AgentError("auth", f"nobody signed in within {APPROVAL_TIMEOUT_SECONDS} seconds") from None
        if "code" not in reply:
            reason = reply.get("error_description") or reply.get("error") or "no code came back"
            raise AgentError("auth", f"the sign-in was refused: {reason}")
        return reply["code"]


class _Callback(BaseHTTPRequestHandler):
    server: _CallbackServer
    timeout = _TIMEOUT_SECONDS

    def do_GET(self) -> None:
        """Any web page can send the browser here. Only the service knows the state, so all else is turned away."""
        path, _, query = self.path.partition("?")
        reply = dict(parse_qsl(query))
        is_ours = secrets.compare_digest(reply.get("state", "").encode(), self.server.state.encode())
        if path != _CALLBACK_PATH or not is_ours:
            self.send_error(400, "This is not the sign-in that harness is waiting for")
            return
        try:
            self.send_response(200)
            self.send_header("Content-Type", "text/plain")
            self.end_headers()
            self.wfile.write(b"You can close this page. The terminal says how the sign-in went.\n")
        finally:
            self.server.replies.put(reply)

    def log_message(self, format: str, *args: Any) -> None:
        """The request holds the code."""
