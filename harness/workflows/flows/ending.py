"""Seeing an execution to its end, and giving the verdict."""

from __future__ import annotations

import threading
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from typing import Any

import anyio

from harness.contract.data import plain
from harness.contract.errors import HarnessError
from harness.contract.events import Event
from harness.contract.failure import Failure
from harness.records.writing import RecordWriter
from harness.workflows.engine.agent_tasks import is_spend_partial, total_spend
from harness.workflows.flows.execution import Conclusion, Execution, Halted
from harness.workflows.flows.results import WorkflowResult, blame
from harness.workflows.flows.tasks import gather

_POLL_SECONDS = 0.05
_CANCELLED = Conclusion("cancelled", Failure("cancelled", "the workflow was cancelled"))


async def execute(
    execution: Execution, body: Callable[[], Awaitable[Conclusion]], cancel: threading.Event | None
) -> None:
    """When this returns or raises, no step is running."""

    async def work() -> None:
        try:
            with scope:
                execution.end(await _unless_refused(body))
        except* Halted:  # It comes in a group from a program's own task group.
            pass

    async def watch() -> None:
        while not execution.ending:
            if cancel is not None and cancel.is_set():
                execution.end(_CANCELLED)
            with anyio.move_on_after(_POLL_SECONDS if cancel else None):
                await execution.has_ended.wait()
        scope.cancel()

    scope = anyio.CancelScope()
    try:
        await gather([watch, work])
    finally:
        execution.end(_CANCELLED)
        with anyio.CancelScope(shield=True):
            await execution.drain()


async def _unless_refused(body: Callable[[], Awaitable[Conclusion]]) -> Conclusion | HarnessError:
    try:
        return await body()
    except HarnessError as refusal:
        return refusal


def conclude(execution: Execution, writer: RecordWriter, seconds: float) -> WorkflowResult:
    """A refusal, such as a divergence from the journal, is recorded as a failure, and then raised."""
    try:
        ending = _verdict(execution)
    except HarnessError as refusal:
        writer.finish(_result(execution, Conclusion("failed", Failure("launch", refusal.message)), seconds).to_dict())
        raise
    result = _result(execution, ending, seconds)
    writer.event(Event("finished", text=result.output, failure=result.failure))
    writer.finish(result.to_dict())
    return replace(result, warnings=(*result.warnings, *writer.warnings))


def _verdict(execution: Execution) -> Conclusion:
    ending, journal = execution.ending, execution.journal
    if not isinstance(ending, Conclusion):
        assert ending is not None
        raise ending
    if ending.status == "completed":
        journal.check_all_replayed()
        failed = next((step for step in execution.steps.values() if step.status == "failed"), None)
        if failed and not execution.settings.fail_fast:  # Otherwise it was raised, and the program dealt with it.
            return replace(ending, status="failed", failure=blame(failed))
    if journal.history.outcome is None and ending.status in ("completed", "blocked"):
        result = {"output": ending.output, "data": plain(ending.data)}
        outcome = journal.end(ending.status, result=result, reason=ending.failure.message if ending.failure else None)
        if outcome.status != ending.status:
            return Conclusion("blocked", Failure("incomplete", str(outcome.reason)))
    return ending


def _result(execution: Execution, ending: Conclusion, seconds: float) -> WorkflowResult:
    history = execution.journal.history
    spend = total_spend(history)
    runs = (run for operation in history.operations.values() for run in operation.runs)
    return WorkflowResult(
        workflow=history.about["workflow"],
        run_id=history.run_id,
        status=ending.status,
        failure=ending.failure,
        output=ending.output,
        data=ending.data,
        steps=tuple(execution.steps.values()),
        tokens_in=spend.tokens_in,
        tokens_out=spend.tokens_out,
        cost_usd=spend.cost_usd and round(spend.cost_usd, 12),
        partial=is_spend_partial(history) or any(_is_unpriced(run) for run in runs),
        duration_seconds=seconds,
        rehearsal=history.about["rehearsal"],
        warnings=tuple(execution.scope.warnings),
    )


def _is_unpriced(run: Mapping[str, Any]) -> bool:
    return run["cost_usd"] is None and run["termination"] != "launch-failed"
