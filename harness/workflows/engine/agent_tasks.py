"""The `agent_task` operation. A run that was ok is never paid for again. Any other is tried again on a resume."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from harness.budget.budget import Budget
from harness.contract.errors import HarnessError
from harness.contract.result import RunResult
from harness.contract.spec import RunSpec
from harness.contract.usage import Spend
from harness.process.steps import Steps
from harness.records.reading import result_from_data
from harness.runner.running import Run
from harness.scope.schema import AnswerSchema
from harness.scope.scope import Scope
from harness.workflows.engine.history import History
from harness.workflows.engine.journal import RunJournal


def run_agent(
    scope: Scope,
    journal: RunJournal,
    key: str,
    spec: RunSpec,
    *,
    review: Callable[[RunResult], RunResult] = lambda result: result,
    on_spend: Callable[[], object] = lambda: None,
) -> Steps[RunResult]:
    """The run of a requested operation: the recorded one, or else a new one in `scope`. Either way it has no streams.

    If it is ok, the operation's result is its `data`, or its `text` where the spec has no schema. `review` has the
    last word on a new run, before it is recorded.
    """

    def note_spend(so_far: Spend) -> None:
        journal.note_spend(key, so_far)
        on_spend()

    if journal.history.operations[key].state != "finished":
        journal.begin(key)
        try:
            result = review((yield from Run(spec, parent=scope, on_spend=note_spend).steps()))
        except HarnessError as refusal:
            journal.fail(key, refusal.message)
            raise
        _record(journal, key, spec, result)
    return _last_run(journal, key, spec)


def total_spend(history: History) -> Spend:
    """Of every agent run in all executions: failed ones too, and killed ones as far as it was noted."""
    runs = (result_from_data(data) for operation in history.operations.values() for data in operation.runs)
    unfinished_spend = (spend for operation in history.operations.values() for spend in operation.unfinished_spend)
    return sum([*map(_spend_of, runs), *unfinished_spend], Spend())


def charge_earlier_runs(budget: Budget, history: History) -> None:
    """The caps are for all executions together."""
    budget.update(total_spend(history))
    runs = (data for operation in history.operations.values() for data in operation.runs)
    budget.count_calls(sum(data["usage"].get("calls") or 0 for data in runs))


def is_spend_partial(history: History) -> bool:
    """Whether more may have been spent than `total_spend` knows of, as by a run that a crash cut short."""
    return any(
        task.interruptions or task.state == "began" or any(data["usage"]["partial"] for data in task.runs)
        for task in history.operations.values()
        if task.kind == "agent_task"
    )


def _record(journal: RunJournal, key: str, spec: RunSpec, result: RunResult) -> None:
    trace = replace(result, stdout="", stderr="").to_dict()
    if result.ok:
        journal.finish(key, trace["text" if spec.output_schema is None else "data"], run=trace)
    else:
        journal.fail(key, str(result.failure), run=trace)


def _last_run(journal: RunJournal, key: str, spec: RunSpec) -> RunResult:
    result = result_from_data(journal.history.operations[key].runs[-1])
    if result.ok and isinstance(spec.output_schema, type):
        return replace(result, data=AnswerSchema(spec.output_schema).read(result.data, result.text))
    return result


def _spend_of(result: RunResult) -> Spend:
    usage = result.usage
    parts = usage.cache_read, usage.cache_write, usage.reasoning
    return Spend(result.tokens_in, result.tokens_out, *parts, result.cost_usd)
