"""One pass through a workflow: replaying what the journal holds, and performing the rest.

Graphs and programs both call `agent`, `command` and `question`. Each asks the journal first, then waits for its turn
at the workdir, and reports the step as running, and later as ok, failed or stopped.

The first call of `end` decides how the pass ends, and stops every step that is under way. From then on each of these
methods raises `Halted`, so that a program cannot catch the ending and carry on.
"""

from __future__ import annotations

import threading
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Collection, Iterable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NoReturn

import anyio
import anyio.lowlevel

from harness.agents.definition import Agent
from harness.contract.errors import HarnessError
from harness.contract.failure import Failure
from harness.contract.result import RunResult
from harness.contract.spec import RunSpec
from harness.process.steps_async import drive_async
from harness.process.subprocesses import SubprocessOptions
from harness.records.reading import result_from_data
from harness.runner.fault import whose_fault
from harness.scope.planning import make_plan
from harness.scope.schema import AnswerSchema
from harness.scope.scope import Scope
from harness.workflows.engine.agent_tasks import run_agent
from harness.workflows.engine.commands import CommandResult, refuse_verdict, reopen, run_command
from harness.workflows.engine.history import Operation
from harness.workflows.engine.journal import RunJournal
from harness.workflows.engine.questions import Asker, Question, ask_user
from harness.workflows.flows.options import step_spec
from harness.workflows.flows.placeholders import as_text
from harness.workflows.flows.results import StepResult, WorkflowStatus, blame, label
from harness.workflows.flows.step_keys import followers
from harness.workflows.flows.tasks import on_daemon_thread, run_shielded
from harness.workflows.flows.workdir_queue import WorkdirQueue

_STDERR_CHARACTERS = 500
# A program that has changed may never ask again for a step that another is waiting for.
_REPLAY_ORDER_TIMEOUT_SECONDS = 10


@dataclass(frozen=True)
class WorkflowSettings:
    spec: RunSpec
    agent: Agent
    concurrency: int
    fail_fast: bool
    ask: Asker | None


@dataclass(frozen=True)
class Conclusion:
    status: WorkflowStatus
    failure: Failure | None = None
    output: str | None = None
    data: Any = None


class Halted(BaseException):
    """Unwinds a program, past any `except Exception`, once the execution's ending is known."""


class Execution:
    def __init__(
        self, scope: Scope, journal: RunJournal, settings: WorkflowSettings, on_step: Callable[[StepResult], None]
    ) -> None:
        self.scope, self.journal, self.settings = scope, journal, settings
        self.steps: dict[str, StepResult] = {}
        self.ending: Conclusion | HarnessError | None = None
        """The first reason to stop is the one reported."""
        self.has_ended = anyio.Event()
        self._on_step = on_step
        self._unpriced_step: str | None = None
        self._was_passed_together = False
        self._workdir_queue = WorkdirQueue(settings.concurrency)
        self._asking = anyio.Lock()
        self._is_over: defaultdict[str, anyio.Event] = defaultdict(anyio.Event)
        self._underway: dict[anyio.CancelScope, anyio.Event] = {}

    def end(self, ending: Conclusion | HarnessError) -> None:
        """Stop every operation, in whichever task the program began it."""
        self.ending = self.ending or ending
        self.has_ended.set()
        for scope in self._underway:
            scope.cancel()

    def halt(self, ending: Conclusion | HarnessError) -> NoReturn:
        self.end(ending)
        raise Halted

    async def drain(self) -> None:
        for is_over in list(self._underway.values()):
            await is_over.wait()

    def report(self, step: StepResult, **changes: Any) -> StepResult:
        self.steps[step.key] = step = replace(step, **changes)
        self._on_step(step)
        return step

    def allow_retries(self, failed: Iterable[str]) -> list[Operation]:
        """These steps fail the workflow, so a resume must try them again. Returns what the program did after them."""
        operations = self.journal.history.operations
        later = [other for key in failed for other in followers(operations[key], operations.values())]
        self.journal.make_optional({other.key for other in later})
        return later

    def halt_unless_agents_fault(self) -> None:
        """A requirement has failed. If the provider or the machine failed a step, leave the run to be resumed."""
        history = self.journal.history
        if unjudged := [step for step in self.steps.values() if self._has_no_verdict(step)]:
            reopen(self.journal, self.allow_retries(step.key for step in unjudged))
            self.halt(Conclusion("failed", blame(unjudged[0])))
        recent = [each for each in history.operations.values() if each.ended_at > history.required_at]
        self.allow_retries([each.key for each in recent if each.machine_fault])
        try:
            refuse_verdict(self.journal, recent)
        except HarnessError as refusal:
            self.halt(refusal)

    def _has_no_verdict(self, step: StepResult) -> bool:
        """Not so if the program has made up for it with another agent's run."""
        if step.status != "failed" or step.run is None or whose_fault(step.run) == "agent":
            return False
        operations = self.journal.history.operations
        later = followers(operations[step.key], operations.values())
        return not any(other.kind == "agent_task" and other.state == "finished" for other in later)

    def spec_for(self, agent: str, prompt: str, options: Mapping[str, Any]) -> RunSpec:
        return step_spec(self.settings.spec, self.settings.agent, agent, prompt, options)

    async def agent(
        self,
        step: StepResult,
        spec: RunSpec,
        request: Mapping[str, Any],
        *,
        kept_failures: Collection[str] = (),
        review: Callable[[RunResult], RunResult] = lambda result: result,
    ) -> StepResult:
        """`request` is what a replay must repeat. The steps in `kept_failures` are replayed, not tried again."""
        plan = make_plan(spec)
        schema = None if spec.output_schema is None else AnswerSchema(spec.output_schema).json_schema
        async with self._operation(step, {**request, "output_schema": schema}) as operation:
            if operation.state == "finished":
                self._report_run(
                    step, await drive_async(run_agent(self.scope, self.journal, step.key, spec)), replayed=True
                )
            elif step.key in kept_failures:
                await self._wait_for_earlier_endings(operation, kept_failures)
                self._report_run(step, result_from_data(operation.runs[-1]), replayed=True)
            else:
                async with self._workdir_queue.take(alone=plan.command.instructions_file is not None):
                    if refusal := self._reason_to_start_no_agent():
                        self.halt(Conclusion("failed", refusal))
                    await run_shielded(lambda cancel: self._run(step, spec, cancel, review))
        return self.steps[step.key]

    async def command(
        self, step: StepResult, command: str, *, must_succeed: bool, values: Mapping[str, str], **options: Any
    ) -> CommandResult:
        """`values` are variables for the command. `options` outrank the limits that it takes from the workflow."""
        spec = self.settings.spec
        request = {"command": command, "values": values, "stdin": options.get("stdin")}
        async with self._operation(step, request) as operation:
            replayed = operation.state == "finished"
            # It shares the workdir, since it must not see, or commit, an agent's leased instructions.
            async with self._workdir_queue.take(alone=False):
                if operation.state == "requested":
                    self.report(step)
                try:
                    options = {**_command_options(spec, values), **options}
                    result = await drive_async(
                        run_command(
                            self.scope,
                            self.journal,
                            step.key,
                            command,
                            cwd=spec.workdir,
                            must_succeed=must_succeed,
                            **options,
                        )
                    )
                except HarnessError as refusal:
                    if operation.state == "began":
                        self.halt(refusal)
                    raise
            if result.truncated:
                which = label(step.key, step.name)
                self.scope.warn(f"step {which} printed more than max_output_bytes, and the rest is lost")
            failure = _command_failure(result) if must_succeed else None
            status, output = "failed" if failure else "ok", result.stdout.rstrip("\n")
            self.report(step, status=status, failure=failure, output=output, data=result, replayed=replayed)
        return result

    async def question(self, step: StepResult, question: Question) -> str:
        """One at a time, so that a workflow that pauses has one question open."""
        async with self._asking, self._operation(step, {"question": question.text, "options": question.options}) as ask:
            replayed, typed = ask.state == "finished", None
            if not replayed and self.settings.ask:
                typed = await on_daemon_thread(partial(self.settings.ask, question))
            if (answer := ask_user(self.journal, step.key, question, lambda _: typed)) is None:
                # Running agents finish first, or their cost is wasted.
                async with self._workdir_queue.take(alone=True):
                    self.halt(Conclusion("paused", Failure("incomplete", _open_question(question))))
            self.report(step, status="ok", output=answer, replayed=replayed)
        return answer

    @asynccontextmanager
    async def _operation(self, step: StepResult, request: Mapping[str, Any]) -> AsyncIterator[Operation]:
        if self.ending:
            raise Halted
        try:
            operation = self.journal.request(step.key, step.kind, request)
        except HarnessError as refusal:
            self.halt(refusal)
        self.steps[step.key] = step
        with anyio.CancelScope() as scope:
            self._underway[scope] = anyio.Event()
            try:
                yield operation
            finally:
                self._underway.pop(scope).set()
                self._is_over[step.key].set()
                if self.steps[step.key].status == "running":
                    self.report(step, status="stopped")
        if self.ending:
            raise Halted

    async def _wait_for_earlier_endings(self, failed: Operation, kept_failures: Collection[str]) -> None:
        """Replay a failure only after the steps in other branches that the journal shows to have ended before it.

        So the same failure is the first to be raised, and a step that the program stopped is stopped again.
        """
        with anyio.move_on_after(_REPLAY_ORDER_TIMEOUT_SECONDS):
            for other in list(self.journal.history.operations.values()):
                is_replayed = other.key in kept_failures or (other.state == "finished" and not other.is_loose)
                if is_replayed and other.ended_at < failed.ended_at and not any(followers(other, [failed])):
                    await self._is_over[other.key].wait()
        await anyio.lowlevel.checkpoint()

    async def _run(
        self, step: StepResult, spec: RunSpec, cancel: threading.Event, review: Callable[[RunResult], RunResult]
    ) -> None:
        self.report(step)
        spec = replace(spec, cancel=cancel)
        steps = run_agent(self.scope, self.journal, step.key, spec, review=review, on_spend=self._end_if_over_budget)
        if (result := await drive_async(steps)).cost_usd is None and (result.ok or result.tokens_in):
            self._unpriced_step = step.key
        # A cap that several steps passed together is the failure of none of them.
        was_capped = self._was_passed_together and result.termination == "over-limit"
        self._report_run(
            step, result, was_stopped=was_capped or (cancel.is_set() and result.termination == "cancelled")
        )

    def _end_if_over_budget(self) -> None:
        """Agents are stopped by the budget itself. This stops the commands and the program too."""
        if exceeded := self.scope.budget.exceeded():
            self._was_passed_together |= sum(step.status == "running" for step in self.steps.values()) > 1
            self.end(Conclusion("failed", exceeded))

    def _reason_to_start_no_agent(self) -> Failure | None:
        if self._unpriced_step and self.scope.budget.caps_cost:
            return Failure("budget", f"max_cost_usd cannot be held: the cost of step {self._unpriced_step} is unknown")
        return self.scope.budget.exhausted()

    def _report_run(
        self, step: StepResult, run: RunResult, *, replayed: bool = False, was_stopped: bool = False
    ) -> None:
        status = "ok" if run.ok else "stopped" if was_stopped else "failed"
        output = run.text if run.data is None else as_text(run.to_dict()["data"])
        self.report(step, status=status, replayed=replayed, output=output, data=run.data, failure=run.failure, run=run)


def _command_options(spec: RunSpec, values: Mapping[str, str]) -> SubprocessOptions:
    return SubprocessOptions(
        extra_env={**(spec.env or {}), **values},
        inherit_env=spec.inherit_env,
        timeout_seconds=spec.timeout_seconds,
        grace_seconds=spec.grace_seconds,
        max_memory_bytes=spec.max_memory_bytes,
        max_processes=spec.max_processes,
        max_output_bytes=spec.max_output_bytes,
    )


def _command_failure(result: CommandResult) -> Failure | None:
    if result.timed_out:
        return Failure("timeout", "the command timed out")
    if result.exit_code == 0:
        return None
    last_words = (result.stderr.strip() or result.stdout.strip())[-_STDERR_CHARACTERS:]
    return Failure("callback", f"the command exited with {result.exit_code}" + (last_words and f": {last_words}"))


def _open_question(question: Question) -> str:
    return f"it needs an answer: {question.text}" + (f" [{', '.join(question.options)}]" if question.options else "")
