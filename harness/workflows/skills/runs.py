"""A skill's saved runs: starting, opening, replaying, listing and removing them."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from harness.budget.budget import Budget
from harness.contract.checks import invalid
from harness.contract.errors import HarnessError
from harness.contract.spec import AgentOptions, RunSpec
from harness.runner.running import dry_run
from harness.scope.scope import Scope
from harness.workflows.engine.history import History, RunEnd, read_history
from harness.workflows.engine.journal import RunJournal
from harness.workflows.engine.rejections import reject
from harness.workflows.skills.program import Program
from harness.workflows.skills.skill import Skill
from harness.workflows.skills.supervisor import SkillRun
from harness.workflows.skills.wire import Request

_KIND = "skill"
_RUN_ID = re.compile(r"[\w-]{1,100}")


def skill_scope(spec: RunSpec | None = None) -> Scope:
    """The scope of a skill's run. `spec` is what answers its agent tasks, and is checked before any command runs."""
    if spec is None:
        return Scope(AgentOptions(), "skill")
    scope = Scope(spec, "skill", budget=Budget.capped_by(spec, owner="skill's run"))
    dry_run(spec, scope)
    return scope


class Runs:
    """The journals of one skill, which are in its own `.harness/runs` unless another folder is given."""

    def __init__(self, skill: Skill, folder: Path | None = None, log: Callable[[str], object] | None = None) -> None:
        self.skill = skill
        self._folder = folder or skill.folder / ".harness" / "runs"
        self._log = log

    @contextmanager
    def start(self, input: Any = None, spec: RunSpec | None = None) -> Iterator[SkillRun]:
        """A run that fails before its first operation leaves no journal."""
        run_id = f"run_{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}_{os.urandom(4).hex()}"
        with skill_scope(spec) as scope:
            path, program = self._folder / f"{run_id}.jsonl", self._program(scope, run_id, input)
            journal = RunJournal.create(path, kind=_KIND, run_id=run_id, source=program.digest, about={"input": input})
            scope.resources.enter_context(journal)
            try:
                (self._folder / ".gitignore").write_text("*\n")
                yield SkillRun(program, journal)
            finally:
                if not (journal.history.operations or journal.history.outcome):
                    path.unlink()

    @contextmanager
    def open(self, run_id: str, spec: RunSpec | None = None) -> Iterator[SkillRun]:
        with skill_scope(spec) as scope, RunJournal.open(self.path(run_id), kind=_KIND) as journal:
            yield SkillRun(self._program(scope, journal.history.run_id, journal.history.about["input"]), journal)

    def path(self, run_id: str) -> Path:
        path = self._folder / f"{run_id}.jsonl"
        if not (_RUN_ID.fullmatch(run_id) and path.is_file()):
            invalid("run_id", f"the skill in {self.skill.folder} has no run {run_id!r}. Is --skill right?")
        return path

    def read(self, run_id: str) -> History:
        return read_history(self.path(run_id), kind=_KIND)

    def survey(self) -> tuple[list[History], list[str]]:
        """The runs, the one last worked on first, and what is wrong with each that cannot be read."""
        histories, problems = [], []
        for path in self._folder.glob("*.jsonl"):
            try:
                if (history := read_history(path, kind=_KIND)).run_id == path.stem:  # Else it is someone's copy.
                    histories.append(history)
            except HarnessError as error:
                problems.append(error.message)
        return sorted(histories, key=lambda history: history.updated_at, reverse=True), problems

    def prunable(self, *, older_than_seconds: float, keep_last: int) -> list[str]:
        """The runs that ended that long ago, less the last `keep_last` to end."""
        ended, now = [history for history in self.survey()[0] if history.outcome], datetime.now(UTC)
        ages = {run.run_id: (now - datetime.fromisoformat(run.updated_at)).total_seconds() for run in ended[keep_last:]}
        return [run_id for run_id, age in ages.items() if age >= older_than_seconds]

    def replay(self, history: History) -> Request | RunEnd:
        """Check that today's program comes to where the run stands. No command is run, and nothing is changed."""
        with skill_scope() as scope:
            program = self._program(scope, history.run_id, history.about["input"])
            operations = list(history.operations.values())
            program.confirm(operations)
            if operations and operations[-1].state != "finished":
                return history.outcome or Request.of(operations[-1])
            step = program.execute(operations).step
        if history.outcome and step != history.outcome:
            instead = f"asks for {step.id!r}" if isinstance(step, Request) else f"ends with {vars(step)}"
            reject("diverged", f"the run ended with {vars(history.outcome)}, but the program {instead}")
        return step

    def _program(self, scope: Scope, run_id: str, input: Any) -> Program:
        return Program(scope, self.skill, self.skill.digest(), run_id, input, self._log)
