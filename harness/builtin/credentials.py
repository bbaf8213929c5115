"""Where the model is and what proves who is asking: an API key, or a stored ChatGPT sign-in that is kept fresh."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Literal

import httpx

from harness.builtin.errors import AgentError
from harness.builtin.sign_in import SignIn, address, is_token, renew
from harness.contract.checks import check_value, check_version, invalid
from harness.process.file_lock import locked
from harness.process.folders import data_folder
from harness.records.storage import read_json, replace_json

_FORMAT_VERSION = 1
_RENEWAL_MARGIN_SECONDS = 300
NO_CREDENTIAL = "There is no credential: set OPENAI_API_KEY, or run `harness auth login`."


@dataclass(frozen=True)
class Endpoint:
    url: httpx.URL
    token: str = field(repr=False)
    account_id: str | None = None

    @property
    def is_renewable(self) -> bool:
        return self.account_id is not None

    @property
    def headers(self) -> dict[str, str]:
        bearer = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        return bearer | ({"ChatGPT-Account-ID": self.account_id, "originator": "harness"} if self.account_id else {})

    def redact(self, message: str) -> str:
        """Some servers quote the key that they refuse. One too short to be a secret could be part of any word."""
        return message.replace(self.token, "[credential]") if len(self.token) >= 8 else message


def method() -> Literal["api-key", "chatgpt"] | None:
    """What a run would use. OPENAI_BASE_URL rules out the sign-in, which must not be sent to another server."""
    if os.environ.get("OPENAI_API_KEY") or os.environ.get("OPENAI_BASE_URL"):
        return "api-key"
    return "chatgpt" if load_sign_in() else None


def find_endpoint(rejected: Endpoint | None = None) -> Endpoint:
    """`rejected` is one that the server has just answered with a 401."""
    if method() == "api-key":
        key = os.environ.get("OPENAI_API_KEY", "").strip()
        if key and not is_token(key):
            raise AgentError("auth", "OPENAI_API_KEY holds a space or a character that is not ASCII")
        return Endpoint(address("OPENAI_BASE_URL", "https://api.openai.com/v1", "/responses"), key)
    sign_in = _fresh_sign_in(rejected.token if rejected else None)
    url = address("HARNESS_CHATGPT_URL", "https://chatgpt.com/backend-api/codex", "/responses")
    return Endpoint(url, sign_in.access_token, sign_in.account_id)


def sign_in_folder() -> Path:
    return data_folder() / "auth"


def sign_in_file() -> Path:
    return sign_in_folder() / "chatgpt.json"


def load_sign_in() -> SignIn | None:
    try:
        stored = read_json(file := sign_in_file())
    except FileNotFoundError:
        return None
    check_version(file, stored.get("version"), _FORMAT_VERSION)
    for part in fields(SignIn):
        check_value(f"{file}: {part.name}", stored.get(part.name), part.type, secret=True)
    sign_in = SignIn(**{part.name: stored.get(part.name) for part in fields(SignIn)})  # type: ignore[arg-type]
    return sign_in if sign_in.is_sound else invalid(str(file), "is damaged. Run `harness auth login`.")


def save_sign_in(sign_in: SignIn) -> None:
    with _locked():
        _store(sign_in)


def forget_sign_in() -> bool:
    """Whether there was one."""
    if not sign_in_file().exists():
        return False
    with _locked():  # Or a renewal under way would bring it back.
        sign_in_file().unlink(missing_ok=True)
    return True


def _fresh_sign_in(rejected_token: str | None) -> SignIn:
    def is_stale(sign_in: SignIn) -> bool:
        expires_soon = sign_in.expires_at is not None and sign_in.expires_at < time.time() + _RENEWAL_MARGIN_SECONDS
        return expires_soon or sign_in.access_token == rejected_token

    if (sign_in := load_sign_in()) and is_stale(sign_in):
        with _locked():  # A refresh token works once, so of many runs one renews and the others read its result.
            if (sign_in := load_sign_in()) and is_stale(sign_in):
                _store(sign_in := renew(sign_in))
    if sign_in is None:
        raise AgentError("auth", NO_CREDENTIAL)
    return sign_in


def _store(sign_in: SignIn) -> None:
    replace_json(sign_in_file(), {"version": _FORMAT_VERSION, **asdict(sign_in)})


@contextmanager
def _locked() -> Iterator[None]:
    sign_in_folder().mkdir(0o700, parents=True, exist_ok=True)
    with locked(sign_in_folder() / "lock"):
        yield
