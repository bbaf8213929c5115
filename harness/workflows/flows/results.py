"""What came of a step, and of a workflow."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any, Literal

from harness.contract.data import plain_fields
from harness.contract.failure import Failure
from harness.contract.result import RunResult
from harness.workflows.engine.history import Kind

StepStatus = Literal["running", "ok", "failed", "stopped", "skipped"]
WorkflowStatus = Literal["completed", "failed", "blocked", "paused", "cancelled"]


@dataclass(frozen=True, kw_only=True)
class StepResult:
    """One agent's run, command or question in a workflow. As text, it is its `output`."""

    key: str
    """What the journal knows it by: its name in a graph, its place in a program."""
    name: str
    kind: Kind
    prompt: str
    """The prompt, command or question."""
    phase: str | None = None
    status: StepStatus = "running"
    replayed: bool = False
    """It came from the journal, and nothing was run."""
    output: str | None = None
    """The agent's answer (as JSON, if it had a schema), the command's stdout, or the person's answer."""
    data: Any = None
    failure: Failure | None = None
    run: RunResult | None = field(default=None, repr=False)

    @property
    def ok(self) -> bool:
        return self.status == "ok"

    def __str__(self) -> str:
        return self.output or ""

    def to_dict(self) -> dict[str, Any]:
        return {**plain_fields(self, without={"run"}), "run": self.run and self.run.to_dict()}


@dataclass(frozen=True, kw_only=True)
class WorkflowResult:
    """The spend is that of the whole run: earlier invocations, and attempts that failed or were killed, included."""

    workflow: str
    """Its name."""
    run_id: str
    """The name of its record, which `resume` takes."""
    status: WorkflowStatus
    failure: Failure | None
    """Why it did not complete: a step's failure, a failed requirement, a pause or a cancellation."""
    output: str | None
    """The last step's output, or what the program returned, as text."""
    data: Any
    """The same as JSON data, where it is not just text."""
    steps: tuple[StepResult, ...]
    """Those that this invocation ran or replayed."""
    tokens_in: int | None
    tokens_out: int | None
    cost_usd: float | None
    """These three are None if unknown."""
    partial: bool
    """More may have been spent."""
    duration_seconds: float
    rehearsal: bool
    warnings: tuple[str, ...] = ()

    @property
    def ok(self) -> bool:
        return self.failure is None

    @property
    def resumable(self) -> bool:
        """Whether a resume can take it further."""
        return self.status not in ("completed", "blocked")

    def to_dict(self) -> dict[str, Any]:
        steps = [step.to_dict() for step in self.steps]
        return {"ok": self.ok, **plain_fields(self, without={"steps"}), "resumable": self.resumable, "steps": steps}


class StepFailed(Exception):
    """Raised in a program by a step that failed, unless the workflow runs with `fail_fast=False`."""

    def __init__(self, step: StepResult) -> None:
        super().__init__(step)
        self.step = step

    def __str__(self) -> str:
        return str(blame(self.step))


def blame(step: StepResult) -> Failure:
    """A step's failure as the workflow's."""
    assert step.failure is not None
    message = f"step {label(step.key, step.name)}: {step.failure.message}"
    return replace(step.failure, message=message)


def label(key: str, name: str) -> str:
    return name if key == name else f"{key} {name}"
