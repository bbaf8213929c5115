"""A request, its reply and the tokens served, in the terms that all the APIs share."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from harness.contract.endpoint import ModelApi
from harness.contract.usage import Spend
from harness.model_apis import Api, Json
from harness.model_apis.documents import refusing_malformed


@dataclass(frozen=True)
class Request:
    """One call to the model. `path` has no query string, and the names in `headers` are in lower case."""

    api: ModelApi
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


@dataclass(frozen=True)
class Reply:
    """What the model says."""

    text: str
    call: ToolCall | None
    tokens: Tokens
    truncated: bool


def parse_request(api: Api, path: str, headers: Mapping[str, str], body: Json) -> Request:
    """Raises `BadRequest` if the body names no model, or its tools are malformed."""
    model = api.model(path, body)
    with refusing_malformed("tools"):
        tools = tuple(api.tools(body))
    return Request(api.name, path, model, api.form(path, "", body) != "whole", tools, headers, body)
