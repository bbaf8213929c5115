"""Running a graph: each step starts once all that it needs have succeeded."""

from __future__ import annotations

import errno
import os
from functools import partial

import anyio

from harness.contract.checks import invalid, naming
from harness.contract.errors import HarnessError
from harness.contract.failure import Failure
from harness.runner.running import dry_run
from harness.scope.scope import Scope
from harness.workflows.engine.history import Kind
from harness.workflows.flows.execution import Conclusion, Execution, WorkflowSettings
from harness.workflows.flows.loading import INPUT, Graph, GraphStep
from harness.workflows.flows.options import step_spec
from harness.workflows.flows.placeholders import as_text, check_input, fill_command, fill_prompt, names_in_command
from harness.workflows.flows.results import StepResult, StepStatus, blame
from harness.workflows.flows.tasks import gather


def check_graph(graph: Graph, scope: Scope, settings: WorkflowSettings, args: object) -> None:
    """Refuse now whatever would be refused after the first steps had been paid for."""
    for step in graph.steps:
        with naming(f"step {step.name}"):
            if INPUT in step.needs and args is None:
                invalid("{input}", "has no value, since the workflow was given no input")
            check_input(step.text, step.command, {INPUT: as_text(args)})
            if step.command is None:
                dry_run(step_spec(settings.spec, settings.agent, step.agent, "", step.options), scope)


async def run_graph(graph: Graph, execution: Execution, args: object) -> Conclusion:
    values = {INPUT: as_text(args)}
    is_over = {step.name: anyio.Event() for step in graph.steps}
    execution.steps |= {step.name: _trace(step, step.command or step.text, status="skipped") for step in graph.steps}

    async def do(step: GraphStep) -> None:
        for name in step.needs - {INPUT}:
            await is_over[name].wait()
        if step.needs <= values.keys():
            result = await _perform(step, execution, values)
            if result.ok:
                values[step.name] = result.output or ""
            elif execution.settings.fail_fast:
                execution.halt(Conclusion("failed", blame(result)))
        is_over[step.name].set()

    await gather([partial(do, step) for step in graph.steps])
    last = execution.steps[_last_step(graph).name]
    return Conclusion("completed", output=last.output, data=last.data)


async def _perform(step: GraphStep, execution: Execution, values: dict[str, str]) -> StepResult:
    text = step.text
    try:
        text = fill_prompt(step.text, values)
        if step.command is None:
            request = {"agent": step.agent, "prompt": text, "options": step.options}
            await execution.agent(_trace(step, text), execution.spec_for(step.agent, text, step.options), request)
        else:
            command, variables = fill_command(step.command, values)
            stdin = f"{text}\n" if step.text else None
            trace = _trace(step, step.command)
            await execution.command(trace, command, must_succeed=True, values=variables, stdin=stdin)
    except HarnessError as refusal:
        failure = Failure("launch", refusal.message + _advice_on_size(step, values, refusal))
        execution.report(_trace(step, step.command or text), status="failed", failure=failure)
    return execution.steps[step.name]


def _advice_on_size(step: GraphStep, values: dict[str, str], refusal: HarnessError) -> str:
    if os.strerror(errno.E2BIG) not in refusal.message or not (names := names_in_command(step.command or "", values)):
        return ""
    longest = max(names, key=lambda name: len(values[name]))
    return f" Move {{{longest}}} from the command to the step's text, which is its standard input."


def _trace(step: GraphStep, prompt: str, status: StepStatus = "running") -> StepResult:
    kind: Kind = "agent_task" if step.command is None else "run_command"
    return StepResult(key=step.name, name=step.name, kind=kind, prompt=prompt, status=status)


def _last_step(graph: Graph) -> GraphStep:
    """The last of those that no other step needs. Its output is the workflow's."""
    needed = frozenset().union(*(step.needs for step in graph.steps))
    return next(step for step in reversed(graph.steps) if step.name not in needed)
