"""The refusals that programs tell apart by name. Each is a `HarnessError` whose `code` is that name."""

from typing import Literal, NoReturn, cast

from harness.contract.errors import ErrorCode, HarnessError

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


def reject(name: Rejection, problem: str) -> NoReturn:
    raise HarnessError(cast(ErrorCode, name), f"{name}: {problem}")
