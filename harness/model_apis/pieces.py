"""What a reply is made of, in the terms that all the APIs share.

A reply opens with one `Start`, which only `Usage` may precede. An `HttpError` in it ends it.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from harness.contract.script import HttpError
from harness.contract.usage import Spend
from harness.model_apis.documents import Json

StopReason = Literal["end", "tool_calls", "length", "refusal"]


@dataclass(frozen=True, slots=True)
class Start:
    id: str
    model: str
    created: int = 0


@dataclass(frozen=True, slots=True)
class Text:
    text: str


@dataclass(frozen=True, slots=True)
class Reasoning:
    text: str
    member: str = "reasoning_content"
    """The member of a Chat message that it came in, and that its server takes it back in. Empty if there is none."""


@dataclass(frozen=True, slots=True)
class CallStart:
    """A tool call. `index` counts from 0 within the reply, and a tool in a namespace is named `namespace.tool`."""

    index: int
    id: str
    name: str


@dataclass(frozen=True, slots=True)
class Arguments:
    """More of a call's arguments. Those of several calls may alternate."""

    index: int
    text: str


@dataclass(frozen=True, slots=True)
class Signature:
    """What a Chat server wants back unread: a call's `extra_content` or, with no `index`, a `reasoning_details`."""

    value: Json
    index: int | None = None


@dataclass(frozen=True, slots=True)
class Stop:
    reason: StopReason
    sequence: str | None = None
    """The stop sequence that was met, if the server tells."""


@dataclass(frozen=True, slots=True)
class Usage:
    """All that the call has used so far. `hour_writes` and `tier` are those of `Charge`."""

    spend: Spend
    is_final: bool = True
    hour_writes: int = 0
    tier: str | None = None


Piece = Start | Text | Reasoning | CallStart | Arguments | Signature | Stop | Usage | HttpError
