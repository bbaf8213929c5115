"""What may be said to an agent's request, and a standing answer that is plain data."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from harness.contract.events import Event
from harness.sessions.stored import from_stored, to_stored

Decision = Literal["once", "reject"] | Mapping[str, str]
"""A mapping answers questions, by their ids."""
ApprovalCallback = Callable[[Event], Awaitable[Decision | None] | Decision | None]
ToolKind = Literal["read", "search", "edit", "shell", "web"]

QUESTION = "question"
"""The `tool` of a request that asks questions. Its input is `{"questions": [{"id", "text", "options"}]}`."""


@dataclass(frozen=True)
class RequestPolicy:
    """Approves requests by the kind of tool (read, search, edit, shell, web) or by the CLI's own name for it."""

    allow: Sequence[str] = ()

    def allows(self, tool: str | None, kind: ToolKind | None) -> bool:
        return tool != QUESTION and (tool in self.allow or kind in self.allow)

    def to_dict(self) -> dict[str, Any]:
        return to_stored(self)

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> "RequestPolicy":
        return from_stored("request_policy", cls, data)


def allow_tools(*tools: str) -> RequestPolicy:
    """A policy that approves these tools and nothing else."""
    return RequestPolicy(tools)
