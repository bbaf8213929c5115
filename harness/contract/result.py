"""What came of a process, and of a run."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from harness.contract.data import plain_fields
from harness.contract.errors import RunFailed
from harness.contract.failure import Failure
from harness.contract.usage import Usage

Termination = Literal[
    "exited",
    "signaled",
    "timed-out",
    "cancelled",
    "launch-failed",
    "callback-error",
    "over-limit",
    "lingered",
]
Containment = Literal["subreaper", "tracking"]


@dataclass(frozen=True, kw_only=True)
class SubprocOutcome:
    """How a process tree ended, and what it printed."""

    exit_code: int
    """-1 if harness ended the process or it never started; -N if signal N from elsewhere did."""
    termination: Termination = "exited"
    signal: str | None = None
    timed_out: bool = False
    timeout_kind: Literal["wall", "inactivity"] | None = None
    launch_error: str | None = None
    callback_error: str | None = None
    duration_seconds: float = 0.0
    cpu_seconds: float | None = None
    peak_rss_bytes: int | None = None
    """Of the largest single process."""
    leftovers: int = 0
    """How many processes, other than the first, had to be ended."""
    containment: Containment | None = None
    warnings: list[str] = field(default_factory=list)

    stdout: str = field(default="", repr=False)
    stderr: str = field(default="", repr=False)
    stdout_bytes: int = 0
    stderr_bytes: int = 0
    stdout_truncated: bool = False
    stderr_truncated: bool = False

    def __post_init__(self) -> None:
        # A host that makes an outcome itself may give the cause alone, and leave `termination` as it is.
        if self.termination == "exited" and (self.timed_out or self.launch_error):
            object.__setattr__(self, "termination", "timed-out" if self.timed_out else "launch-failed")

    def to_dict(self) -> dict[str, Any]:
        return plain_fields(self)


@dataclass(frozen=True, kw_only=True)
class RunResult(SubprocOutcome):
    """The verdict on a run, its answer and what it spent, beside how its process ended."""

    harness: str
    run_id: str
    failure: Failure | None = None
    denied_tools: list[str] = field(default_factory=list)
    parse_error: str | None = None
    rehearsal: bool = False
    """The model was the scripted one, so nothing was really spent."""

    text: str | None = None
    data: Any = None
    session_id: str | None = None
    model: str | None = None
    raw: Mapping[str, Any] | None = field(default=None, repr=False)
    """The CLI's own closing record, where it has one."""

    tokens_in: int | None = None
    tokens_out: int | None = None
    usage: Usage = field(default_factory=Usage)
    cost_usd: float | None = None
    cost_source: Literal["reported", "estimated"] | None = None

    @property
    def ok(self) -> bool:
        return self.failure is None

    def raise_for_status(self) -> RunResult:
        """Raise `RunFailed` unless the run is `ok`."""
        if not self.ok:
            raise RunFailed(self)
        return self

    def to_dict(self) -> dict[str, Any]:
        """The JSON of `harness run --json`: everything but `raw`, the verdict first."""
        fields = plain_fields(self, without={"raw"})
        first = {name: fields[name] for name in ("failure", "text", "harness", "model", "run_id")}
        return {"ok": self.ok, **first, **fields}
