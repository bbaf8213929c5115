"""A request, its reply and the tokens served, in the terms that all the APIs share."""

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

from harness.contract.usage import Spend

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
class LedgerEntry:
    """One reply that was served. A side call is one that took no step of the script, such as for a title."""

    model: str
    spend: Spend
    side_call: bool


@dataclass(frozen=True)
class Tokens:
    """The tokens of one reply, in five kinds that do not overlap."""

    fresh: int
    cache_read: int
    cache_write: int
    reasoning: int
    visible: int

    @classmethod
    def for_reply(cls, index: int, *, cache_write: bool) -> Tokens:
        """Counts that occur only once, so that one counted twice never makes up for one that was dropped.

        Each kind has its own last digit and grows with `index`. Without `cache_write`, that kind is 0.
        """
        return cls(
            fresh=1001 + 50 * index,
            cache_read=303 + 30 * index,
            cache_write=107 + 20 * index if cache_write else 0,
            reasoning=19 + 10 * index,
            visible=45 + 10 * index,
        )

    @property
    def input(self) -> int:
        return self.fresh + self.cache_read + self.cache_write

    @property
    def output(self) -> int:
        return self.reasoning + self.visible

    @property
    def spend(self) -> Spend:
        return Spend(self.input, self.output, self.cache_read, self.cache_write, self.reasoning)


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
    truncated: bool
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
