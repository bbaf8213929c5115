"""The two exceptions: a refusal before launch, and a failed result raised on request."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from harness.contract.result import RunResult

Rejection = Literal[
    "run-busy",
    "run-closed",
    "digest-mismatch",
    "diverged",
    "interrupted-command",
    "wrong-run",
    "wrong-request",
    "stale-response",
    "duplicate-response",
    "no-pending-operation",
    "schema-invalid",
    "program-failed",
]
"""Why the run of a workflow or a skill cannot go on as it was asked to."""

ErrorCode = Literal[
    "unknown-harness",
    "duplicate-adapter",
    "unsupported-backend",
    "unsupported-capability",
    "invalid-options",
    "adapter-error",
    "instruction-conflict",
    "launch-failed",
    "protocol-error",
    "session-closed",
    Rejection,
]


class HarnessError(Exception):
    """A request that cannot be honoured. `code` is for programs, `message` for people."""

    def __init__(self, code: ErrorCode, message: str) -> None:
        super().__init__(code, message)  # Both, so that it survives pickling between worker processes.
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return self.message


class RunFailed(Exception):
    """Raised by `RunResult.raise_for_status()`, and by nothing else."""

    def __init__(self, result: RunResult) -> None:
        super().__init__(result)
        self.result = result

    def __str__(self) -> str:
        return f"{self.result.harness} failed: {self.result.failure}"
