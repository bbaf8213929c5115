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
    """The same run, unchanged, may well succeed if it is tried again soon. Never true of the agent's own failure."""
    retry_after_seconds: float | None = None
    """How long the provider said to wait, from when it said so. A limit that lasts for days has this too."""

    def __str__(self) -> str:
        return f"{self.kind}: {self.message}"
