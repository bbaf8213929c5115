"""What an agent does, as it happens, in one vocabulary for every harness."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from harness.contract.data import plain
from harness.contract.failure import Failure
from harness.contract.usage import Spend

EventKind = Literal[
    "started",
    "text",
    "reasoning",
    "tool_call",
    "tool_result",
    "approval",
    "usage",
    "warning",
    "error",
    "finished",
    "other",
]

FIELDS_OF_KIND: Mapping[EventKind, tuple[str, ...]] = {
    "started": ("session_id", "model"),
    "text": ("text", "delta", "subagent"),
    "reasoning": ("text", "delta", "subagent"),
    "tool_call": ("call_id", "tool", "input", "subagent"),
    "tool_result": ("call_id", "tool", "text", "is_error", "subagent"),
    "approval": ("request_id", "call_id", "tool", "input", "text"),
    "usage": ("model", "spend"),
    "warning": ("text",),
    "error": ("failure",),
    "finished": ("text", "failure"),
    "other": ("text",),
}


@dataclass(frozen=True, slots=True)
class Event:
    """One thing that happened. `kind` says which fields apply; the rest keep their defaults.

    `type` is the CLI's own name for it and `raw` its own record. Both are None for an event that harness made.
    """

    kind: EventKind
    type: str | None = None
    raw: Mapping[str, Any] | None = field(default=None, repr=False)

    text: str | None = None
    delta: bool = False
    """The text continues the previous event's, instead of being a whole message."""
    subagent: str | None = None
    """Names the subagent that did this, when it was not the main agent."""
    session_id: str | None = None
    model: str | None = None
    call_id: str | None = None
    tool: str | None = None
    input: Mapping[str, Any] | None = None
    is_error: bool = False
    request_id: str | None = None
    spend: Spend | None = None
    """What was spent since the previous `usage` event."""
    failure: Failure | None = None

    def to_dict(self) -> dict[str, Any]:
        """The event as JSON data: `kind`, `type`, that kind's fields, and `raw`."""
        fields = {name: getattr(self, name) for name in FIELDS_OF_KIND[self.kind]}
        ours = {name: plain(fields[name]) for name in fields.keys() & {"spend", "failure"}}
        return {"kind": self.kind, "type": self.type, **fields, **ours, "raw": self.raw}
