"""One try at an attempt, on this machine: copy the workdir, set it up, run the agent, keep its diff, and check it."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from harness.adapters._registry import get_capabilities
from harness.batch.diffs import Baseline
from harness.batch.plan import BatchSettings, Contender, Task
from harness.batch.workdirs import copy_workdir
from harness.budget.pricing import make_bill
from harness.contract.data import plain
from harness.contract.errors import HarnessError
from harness.contract.events import Event
from harness.contract.result import RunResult, SubprocOutcome
from harness.contract.script import Step
from harness.contract.spec import RunSpec
from harness.contract.usage import Spend
from harness.parsers._meter import Charge
from harness.process.folders import scratch_folder, temporary_folder
from harness.process.holding import Hold
from harness.process.subprocesses import run_subprocess
from harness.records.storage import open_private
from harness.runner.running import run
from harness.scope.planning import requested_model, resolve_spec

SHELL = "/bin/sh"
DIFF, SETUP_LOG, CHECK_LOG = "diff.patch", "setup.log", "check.log"
COMMAND_NOT_FOUND = 127

_NOT_THE_AGENTS_DOING = ("auth", "rate-limit", "provider", "launch", "cancelled", "callback")
# Under any budget, a run shows its usage as it goes, and stops at a model that has no price.
_BUDGET_NEVER_REACHED = 1e9
_QUOTED_CHARACTERS = 500


class AttemptId(NamedTuple):
    task: str
    contender: str
    attempt: int

    def __str__(self) -> str:
        return f"{self.contender}, {self.task}, attempt {self.attempt}"


@dataclass(frozen=True)
class Job:
    task: Task
    workdir: Path | None
    contender: Contender
    attempt: int
    settings: BatchSettings
    is_capped: bool
    script: Sequence[Step] | None
    tries: int = 0
    """How many have ended in a setback."""

    @property
    def id(self) -> AttemptId:
        return AttemptId(self.task.id, self.contender.name, self.attempt)


class Setback(NamedTuple):
    """Why a try says nothing about the agent. `kind` is a failure's, or one that only a batch has, such as `setup`."""

    kind: str
    message: str
    retryable: bool = False


@dataclass(frozen=True)
class AttemptOutcome:
    """Either a setback or a score, with the agent's result if it ran."""

    result: RunResult | None = None
    setback: Setback | None = None
    passed: bool = False
    details: dict[str, Any] = field(default_factory=dict)
    """Further fields for the line of results."""
    doubt: str | None = None
    """Why the score may be the plan's fault."""


@dataclass(frozen=True)
class CancelEvents:
    agents: threading.Event = field(default_factory=threading.Event)
    """Ends whatever spends or leads to spending. An agent that has finished is still checked."""
    checks: threading.Event = field(default_factory=threading.Event)


OnSpend = Callable[[Spend], None]
"""Takes all that a try has spent so far, starting with nothing just before its agent does."""
Perform = Callable[[Job, Path, CancelEvents, OnSpend], AttemptOutcome]


def perform(job: Job, records: Path, cancel_events: CancelEvents, on_spend: OnSpend) -> AttemptOutcome:
    """The run's record is made in `records`, and gets the diff and the logs too."""
    try:
        with private_folder() as folder:
            workdir = folder / "work" / (job.workdir.name if job.workdir else "task")
            workdir.mkdir(parents=True)
            if job.workdir:
                copy_original(job.workdir, workdir, records)
            return _Try(job, workdir, records, cancel_events, on_spend).perform(folder / "baseline")
    except HarnessError as error:
        return AttemptOutcome(setback=Setback("launch", error.message))
    except (OSError, RecursionError) as error:
        return unprepared(error, cancel_events)


def unprepared(error: Exception, cancel_events: CancelEvents) -> AttemptOutcome:
    kind = "cancelled" if cancel_events.checks.is_set() else "setup"
    return AttemptOutcome(setback=Setback(kind, f"cannot prepare the workdir: {error}"))


@contextmanager
def private_folder() -> Iterator[Path]:
    """A temporary folder that is removed even if this process is killed."""
    folder = scratch_folder(os.urandom(8).hex())
    hold = Hold(workdir=None, files=(), scratch=folder)
    try:
        yield folder.resolve()
    finally:
        hold.release()


def copy_original(original: Path, copy: Path, records: Path) -> None:
    """The batch's own folder and the other copies may lie inside it."""
    copy_workdir(original, copy, without=(records.parent, temporary_folder().resolve()))


@dataclass
class _Try:
    job: Job
    workdir: Path
    records: Path
    cancel_events: CancelEvents
    on_spend: OnSpend
    details: dict[str, Any] = field(default_factory=dict)
    spent: dict[str | None, Spend] = field(default_factory=dict)

    def perform(self, repository: Path) -> AttemptOutcome:
        task, settings = self.job.task, self.job.settings
        setup = self._shell(task.setup, settings.setup_timeout_seconds, self.cancel_events.agents)
        if setup and setup.exit_code != 0:
            return AttemptOutcome(setback=_setback_of("setup", setup))
        baseline = Baseline(self.workdir, repository, self.cancel_events.checks)
        result = self._run_agent()
        self._keep_log(result, SETUP_LOG, setup)
        if setback := _setback_in(result, self.job):
            return AttemptOutcome(result, setback)
        return self._score(self._keep_diff(result, baseline))

    def _run_agent(self) -> RunResult:
        job, spec = self.job, self.job.contender.spec
        spec = replace(spec, prompt=job.task.prompt, workdir=self.workdir, record=self.records)
        if job.is_capped and get_capabilities(spec.harness).supports("budget"):
            spec = replace(spec, max_cost_usd=spec.max_cost_usd or _BUDGET_NEVER_REACHED)
        if job.script is None:
            return self._run(spec)
        from harness.rehearsal import rehearse

        with rehearse(spec, job.script) as rehearsal:
            result = self._run(rehearsal.spec)
        self.details["ledger"] = plain(rehearsal.model.total)
        return result

    def _run(self, spec: RunSpec) -> RunResult:
        model = requested_model(resolve_spec(spec))

        def count(event: Event) -> None:
            if event.spend is not None:
                self.spent[event.model] = self.spent.get(event.model, Spend()) + event.spend
                charges = [Charge(name, spend, None) for name, spend in self.spent.items()]
                self.on_spend(make_bill(charges, model, spec.prices).total)

        self.on_spend(Spend())
        result = run(replace(spec, cancel=self.cancel_events.agents, on_event=count))
        self.on_spend(Spend(result.tokens_in, result.tokens_out, cost_usd=result.cost_usd))
        return replace(result, stdout="", stderr="", raw=None)

    def _keep_diff(self, result: RunResult, baseline: Baseline) -> RunResult:
        try:
            os.close(open_private(patch := self.records / result.run_id / DIFF, os.O_WRONLY))
            baseline.write_diff(patch)
        except OSError as error:
            return replace(result, warnings=[*result.warnings, f"the diff was not kept: {error}"])
        return result

    def _score(self, result: RunResult) -> AttemptOutcome:
        if not self.workdir.is_dir():  # The agent removed it.
            return AttemptOutcome(result, details=self.details)
        check = self._shell(self.job.task.check, self.job.settings.check_timeout_seconds, self.cancel_events.checks)
        if check is None:
            return AttemptOutcome(result, passed=result.ok, details=self.details)
        self._keep_log(result, CHECK_LOG, check)
        if check.termination in ("cancelled", "launch-failed"):
            return AttemptOutcome(result, _setback_of("check", check))
        self.details["check"] = {"exit_code": check.exit_code, "timed_out": check.timed_out}
        doubt = _setback_of("check", check).message if check.exit_code == COMMAND_NOT_FOUND else None
        return AttemptOutcome(result, passed=check.exit_code == 0, details=self.details, doubt=doubt)

    def _shell(self, command: str | None, seconds: float, cancel: threading.Event) -> SubprocOutcome | None:
        if command is None:
            return None
        argv = [SHELL, "-c", f"exec 2>&1; {command}"]
        return run_subprocess(argv, cwd=self.workdir, timeout_seconds=seconds, cancel=cancel)

    def _keep_log(self, result: RunResult, name: str, outcome: SubprocOutcome | None) -> None:
        if outcome is not None:  # A score that was paid for is worth more than its log.
            path = self.records / result.run_id / name
            with suppress(OSError), open(open_private(path, os.O_WRONLY), "w", encoding="utf-8") as log:
                log.write(outcome.stdout)


def _setback_in(result: RunResult, job: Job) -> Setback | None:
    if (failure := result.failure) is None:
        return None
    needs_price = job.is_capped or job.contender.spec.max_cost_usd is not None
    if failure.kind == "budget" and needs_price and result.cost_usd is None:
        return Setback("unpriced", failure.message)
    never_began = failure.kind == "permission" and not result.tokens_in
    if failure.kind in _NOT_THE_AGENTS_DOING or failure.retryable or never_began:
        return Setback(failure.kind, failure.message, failure.retryable)
    return None


def _setback_of(step: str, outcome: SubprocOutcome) -> Setback:
    if outcome.termination == "cancelled":
        return Setback("cancelled", f"its {step} was cancelled")
    ending = "timed out" if outcome.timed_out else f"exited with {outcome.signal or outcome.exit_code}"
    last_words = outcome.stdout.strip()[-_QUOTED_CHARACTERS:]
    return Setback("setup", f"its {step} {outcome.launch_error or ending}" + (last_words and f": {last_words}"))
