"""Why a run failed."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

FailureKind = Literal[
    "auth",
    "rate-limit",
    "provider",
    "permission",
    "limit",
    "budget",
    "timeout",
    "cancelled",
    "launch",
    "invalid-output",
    "incomplete",
    "callback",
    "agent",
]


@dataclass(frozen=True, slots=True)
class Failure:
    """Why a run or a turn did not succeed."""

    kind: FailureKind
    """The cause, for a program to act on."""
    message: str
    """The cause for a person, in the CLI's own words where it gave any."""
    retryable: bool = False
    """The same run, unchanged, may well succeed later."""

    def __str__(self) -> str:
        return f"{self.kind}: {self.message}"
