"""A request and its reply, in the terms that all the APIs share."""

from __future__ import annotations

import json
import re
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from harness.scripted_model.ledger import Tokens

Json = dict[str, Any]
ApiName = Literal["anthropic", "openai-chat", "openai-responses", "gemini"]


@dataclass(frozen=True)
class Request:
    """One call to the model. `path` has no query string, and the names in `headers` are in lower case."""

    api: ApiName
    path: str
    model: str
    stream: bool
    tools: tuple[str, ...]
    headers: Mapping[str, str] = field(repr=False)
    body: Json = field(repr=False)

    @cached_property
    def text(self) -> str:
        """Every string value in the body, in order, joined by newlines."""
        strings = []
        pending: list[object] = [self.body]
        while pending:
            match pending.pop():
                case str(string):
                    strings.append(string)
                case list(items):
                    pending.extend(reversed(items))
                case dict(members):
                    pending.extend(reversed(members.values()))
        return "\n".join(strings)


@dataclass(frozen=True)
class ToolCall:
    name: str
    arguments: Json

    @property
    def arguments_json(self) -> str:
        return json.dumps(self.arguments, ensure_ascii=False)


@dataclass(frozen=True)
class Reply:
    """What the model says. `id` is random, so that a session resumed on another model never repeats one."""

    text: str
    call: ToolCall | None
    tokens: Tokens
    id: str = field(default_factory=lambda: uuid.uuid4().hex[:24])
    created: int = field(default_factory=lambda: int(time.time()))

    @property
    def has_text(self) -> bool:
        """Whether to send a text part: a reply with no call has one, even if it is empty."""
        return bool(self.text) or self.call is None


class BadRequest(Exception):
    """A request that cannot be understood, and the HTTP status that says why."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


@contextmanager
def refusing_malformed(part: str) -> Iterator[None]:
    """Lets the code inside assume that `part` of a request has its API's shape: if not, that is a 400."""
    try:
        yield
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        raise BadRequest(400, f"Cannot read the request's {part}: {error!r}") from error


def deltas(text: str) -> list[str]:
    """Cut text into about three pieces to stream. Empty text is one empty piece."""
    return re.findall(f".{{1,{len(text) // 3 + 1}}}", text, re.DOTALL) or [""]
