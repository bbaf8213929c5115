"""The two ways in which the agent's work goes wrong."""

from harness.contract.failure import Failure, FailureKind


class ToolError(Exception):
    """A tool call that cannot be done. The model is told why, and goes on."""


class Denied(ToolError):
    """A patch that was not approved."""


class AgentError(Exception):
    """The agent cannot go on."""

    def __init__(
        self, kind: FailureKind, message: str, retryable: bool = False, retry_after_seconds: float | None = None
    ) -> None:
        super().__init__(message)
        self.failure = Failure(kind, message, retryable, retry_after_seconds)
