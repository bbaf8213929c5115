"""What came of a turn, and of a session's other requests."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Literal, NamedTuple

from harness.contract.data import plain_fields
from harness.contract.failure import Failure
from harness.contract.goal import Goal
from harness.contract.result import RunResult
from harness.contract.usage import Usage
from harness.sessions.stored import SessionReference

TurnStatus = Literal[
    "completed",
    "agent-error",
    "interrupted",
    "timed-out",
    "protocol-error",
    "disconnected",
    "closed",
    "exited",
    "signaled",
]


class StopReason(NamedTuple):
    """Why a turn, or a whole session, was cut short."""

    status: TurnStatus
    failure: Failure


@dataclass(frozen=True, kw_only=True)
class TurnResult:
    """The verdict on one turn, its answer, and what it alone spent. The fields mean what RunResult's do."""

    status: TurnStatus
    failure: Failure | None
    text: str | None
    data: Any
    session_id: str | None
    model: str | None
    warnings: list[str]
    denied_tools: list[str]
    tokens_in: int | None
    tokens_out: int | None
    usage: Usage
    cost_usd: float | None
    cost_source: Literal["reported", "estimated"] | None
    duration_seconds: float
    parse_error: str | None
    rehearsal: bool
    raw: Mapping[str, Any] | None = field(repr=False)

    @property
    def ok(self) -> bool:
        return self.failure is None

    def to_dict(self) -> dict[str, Any]:
        return {"ok": self.ok, **plain_fields(self, without={"raw"})}


def turn_result(run: RunResult, status: TurnStatus) -> TurnResult:
    shared = {field.name: getattr(run, field.name) for field in fields(TurnResult) if field.name != "status"}
    return TurnResult(status=status, **shared)


@dataclass(frozen=True)
class StoredSession:
    reference: SessionReference
    title: str | None = None
    tag: str | None = None


@dataclass(frozen=True)
class Message:
    """One entry of a session's history."""

    role: Literal["user", "assistant"]
    text: str


@dataclass(frozen=True)
class GoalState:
    """A session's goal. `status` and `tokens_used` are the CLI's own, and None where the goal is emulated."""

    goal: Goal
    status: str | None = None
    tokens_used: int | None = None


@dataclass(frozen=True)
class LoginChallenge:
    """Where a person must go to finish signing in, and the code to type there."""

    url: str
    code: str | None = None
