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
    """`retryable` means that the same run, unchanged, may well succeed later."""

    kind: FailureKind
    message: str
    retryable: bool = False

    def __str__(self) -> str:
        return f"{self.kind}: {self.message}"
