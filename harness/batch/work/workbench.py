"""A task's private copy, set up and ready for whoever works in it: an agent, a kept diff or the task's solution."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from harness.batch.tasks.trees import Snapshot, files_in, scan, tree_digest
from harness.batch.work.job import CancelEvents, Job, Setback, SetbackError, unprepared
from harness.batch.work.protection import Protection
from harness.budget.budget import Budget
from harness.contract.errors import HarnessError
from harness.contract.result import SubprocOutcome
from harness.contract.sandbox import Sandbox, sandbox_of
from harness.process.steps import drive
from harness.records.storage import open_private
from harness.runner.fault import whose_fault
from harness.sandbox.relocation import for_copy
from harness.scope.scope import Scope
from harness.workspace.baseline import Baseline
from harness.workspace.copying import copy_workdir
from harness.workspace.objects import Objects

if TYPE_CHECKING:
    from harness.batch.work.contained import TaskContainer

SHELL = "/bin/sh"
SETUP_LOG, CHECK_LOG = "setup.log", "check.log"

_QUOTED_CHARACTERS = 500
_LAST_CHARACTERS = 1 << 16


@contextmanager
def workbench(job: Job, cancel: CancelEvents, budget: Budget | None = None) -> Iterator[Workbench]:
    """Whatever goes wrong with it, here or in the block, is raised as a `SetbackError`. The copy is then removed."""
    scope, setback = Scope(job.contender.spec, "batch", budget=budget), None
    try:
        with scope:
            yield Workbench(job, scope, cancel)
    except SetbackError as error:
        setback = error.setback
    except HarnessError as error:
        setback = Setback("launch", error.message)
    except (OSError, RecursionError) as error:
        setback = unprepared(error, cancel)
    if scope.holdings.interruption:  # The copy may have been removed under the agent or the check.
        setback = Setback("machine", scope.holdings.interruption, retryable=True)
    if setback:
        raise SetbackError(setback)


class Workbench:
    def __init__(self, job: Job, scope: Scope, cancel: CancelEvents) -> None:
        self.job, self.task, self.scope, self.cancel = job, job.task, scope, cancel
        self.logs: dict[str, str] = {}
        """By file name."""
        self.baseline: Baseline | None = None
        self.record: Path | None = None
        """The folder of the agent's record, in which a grader may keep files. None if no agent is running here."""
        self.facts: dict[str, object] = {}
        """What a benchmark has noted at the start, for its grading."""
        self._folder = drive(scope.private_folder()).resolve()
        self.workdir = self._folder / "work" / (job.origin.name if job.origin else "task")
        self.workdir.mkdir(parents=True)
        if job.origin:
            job.origin.copy_to(self.workdir, cancel.everything)
        self.container = self._open_container() if self.task.image else None
        self.workdir_digest = tree_digest(self.workdir, files_in(scan(self.workdir)))
        self.tests = self.snapshot(job.tests or self.task.locate(self.task.tests)) if self.task.tests else None
        self._shared = self.container.folder if self.container else self.new_folder()
        # One for both `setup` and `check`, so that they share a HOME.
        self._sandbox = self.sandbox(
            job.settings.sandbox_commands or False,
            read=[self.task.folder] if self.task.uses_plan_folder else [],
            write=[self._shared],
            hide=job.hidden_from_commands,
        )
        self._set_up()
        self._protection: Protection | None = None
        if (self.task.tests or self.task.protect) and not self.task.environment:
            self._protection = Protection(self.workdir, self.task.protect, self.task.answers, scope.resources)

    def new_folder(self, *, for_commands: bool = False) -> Path:
        """Outside the copy, under a name that nobody could have foreseen."""
        return Path(tempfile.mkdtemp(dir=self._shared if for_commands else self._folder))

    def sandbox(
        self,
        planned: Sandbox | bool,
        *,
        read: Sequence[Path] = (),
        write: Sequence[Path] = (),
        hide: Sequence[Path] = (),
    ) -> Sandbox | bool:
        """The plan's sandbox as it applies to this copy, with these further paths."""
        if self.job.origin and self.job.origin.source:
            planned = for_copy(planned, self.job.origin.source, self.workdir)
        if (box := sandbox_of(planned)) is None:
            return False
        read, hide = ([path for path in paths if path.exists()] for paths in (read, hide))
        return replace(box, read=(*box.read, *read), write=(*box.write, *write), hide=(*box.hide, *hide))

    def agent_sandbox(self) -> Sandbox | bool:
        """For an agent that is about to start."""
        if self.container:
            return self.container.enter("agent")[0]
        return self.sandbox(self.job.contender.spec.sandbox, hide=self.job.hidden_from_agent)

    def snapshot(self, folder: Path) -> Snapshot:
        """Of a folder of the user's. Links that lead out of it are replaced by their targets."""
        copy_workdir(folder, copy := self.new_folder(), without=())
        snapshot = Snapshot(copy, files_in(scan(copy)), self.scope.resources)
        shutil.rmtree(copy)
        return snapshot

    def take_baseline(self) -> Baseline:
        self.baseline = Baseline(self.workdir, self.new_folder(), self.cancel.everything)
        return self.baseline

    def apply_patch(self, patch: bytes) -> None:
        """Raises `GitError` if it does not fit."""
        if patch.strip():
            with Objects(self.new_folder(), self.cancel.everything).git(self.workdir) as git:
                git.run("apply", "--whitespace=nowarn", stdin=patch)

    def ready_for_check(self) -> list[str]:
        """Put the protected files back, and lay the tests over the copy. Returns what had been tampered with."""
        return self._protection.restore(self.tests) if self._protection else []

    def shell(
        self, step: str, command: str, seconds: float, variables: Mapping[str, str] | None = None
    ) -> SubprocOutcome:
        """Run one of the task's commands. The shell calls itself `step`, and `logs` gets `STEP.log`."""
        ending = ""

        def keep_ending(text: str, _: object) -> None:
            nonlocal ending
            ending = (ending + text)[-_LAST_CHARACTERS:]

        sandbox = False if step == "solution" else self._sandbox  # A sandbox hides the solution.
        if self.container:
            sandbox, of_the_task = self.container.enter(step)
            variables = {**of_the_task, **(variables or {})}
        running = self.scope.run_command(
            [SHELL, "-c", f"exec 2>&1; {command}", step],
            cwd=self.workdir,
            extra_env={"HARNESS_TASK_ID": self.task.id, "HARNESS_PLAN_DIR": str(self.task.folder), **(variables or {})},
            timeout_seconds=seconds,
            cancel=self.cancel.setups if step == "setup" else self.cancel.everything,
            sandbox=sandbox,
            on_output=keep_ending,
        )
        outcome = drive(running)
        self.logs[f"{step}.log"] = outcome.stdout + f"\n[cut short; it ends:]\n{ending}" * outcome.stdout_truncated
        return outcome

    def _open_container(self) -> TaskContainer:
        from harness.batch.work import contained

        job, cancel = self.job, self.cancel.everything
        of_agent = self.sandbox(job.contender.spec.sandbox or True, hide=job.hidden_from_agent)
        of_commands = self.sandbox(job.settings.sandbox_commands or True, hide=job.hidden_from_commands)
        assert isinstance(of_agent, Sandbox) and isinstance(of_commands, Sandbox)
        return contained.TaskContainer(job, self.scope, self.workdir, of_agent, of_commands, cancel)

    def _set_up(self) -> None:
        if self.task.setup:
            seconds = self.task.setup_timeout_seconds or self.job.settings.setup_timeout_seconds
            if whose_fault(outcome := self.shell("setup", self.task.setup, seconds)):
                raise SetbackError(setback_of("setup", outcome))


def write_log(path: Path, text: str) -> None:
    """A verdict that was paid for is worth more than its log, so this does not fail."""
    with suppress(OSError), open(open_private(path, os.O_WRONLY | os.O_TRUNC), "w", encoding="utf-8") as log:
        log.write(text)


def setback_of(step: str, outcome: SubprocOutcome) -> Setback:
    """For one of the task's commands."""
    if outcome.interruption is not None:
        return Setback("machine", f"its {step} was interrupted: {outcome.interruption}", retryable=True)
    if outcome.termination == "cancelled":
        return Setback("cancelled", f"its {step} was cancelled")
    ending = "timed out" if outcome.timed_out else f"exited with {outcome.signal or outcome.exit_code}"
    why = f"its {step} {outcome.launch_error or ending}{last_words(outcome.stdout)}"
    is_passing = whose_fault(outcome) == "machine" and outcome.launch_error is None
    return Setback("machine" if is_passing else "setup", why, retryable=is_passing)


def last_words(log: str) -> str:
    """To end a sentence with."""
    return (words := log.strip()[-_QUOTED_CHARACTERS:]) and f": {words}"
