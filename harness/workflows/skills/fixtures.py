"""Testing a skill: its commands really run, and its `fixtures/` answer for the agent and the person."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from harness.contract.checks import check_keys, invalid
from harness.contract.errors import HarnessError
from harness.documents.reading import read_document
from harness.process.steps import drive
from harness.scope.scope import Scope
from harness.workflows.engine.history import RunEnd
from harness.workflows.skills.program import describe_failure
from harness.workflows.skills.runs import Runs, skill_scope
from harness.workflows.skills.skill import Skill, read_argv, read_settings
from harness.workflows.skills.supervisor import SkillRun
from harness.workflows.skills.wire import Request

Hooks = Sequence[Sequence[str]]


@dataclass(frozen=True)
class Fixtures:
    responses: Mapping[str, Any]
    """The result for each request, by its id."""
    setup: Hooks
    after_response: Mapping[str, Hooks]
    teardown: Hooks


@dataclass
class Trial:
    """It passed if there are no problems."""

    run_id: str | None = None
    outcome: RunEnd | None = None
    problems: list[str] = field(default_factory=list)

    @contextmanager
    def noting_problems(self) -> Iterator[None]:
        try:
            yield
        except HarnessError as error:
            self.problems.append(error.message)


def try_skill(skill: Skill, *, input: Any = None, keep_run: bool = False, log: Callable[[str], object]) -> Trial:
    """Fixtures that cannot be read are refused. Once setup has begun, teardown runs whatever happens."""
    fixtures, trial = _read_fixtures(skill.folder / "fixtures"), Trial()
    with skill_scope() as scope:
        try:
            with trial.noting_problems():
                _run_hooks(scope, skill, "setup", fixtures.setup)
                with Runs(skill, None if keep_run else drive(scope.private_folder()), log).start(input) as run:
                    trial.run_id = run.history.run_id
                    trial.outcome = outcome = _play(run, fixtures)
                if outcome.status != "completed":
                    trial.problems.append(f"the run ended as {outcome.status}: {outcome.reason}")
        finally:
            for hook in fixtures.teardown:
                with trial.noting_problems():
                    _run_hooks(scope, skill, "teardown", [hook])
    return trial


def _play(run: SkillRun, fixtures: Fixtures) -> RunEnd:
    while isinstance(step := run.advance(), Request):
        if step.id not in fixtures.responses:
            invalid("fixtures/responses.json", f"has no response for {step.id!r}")
        try:
            run.answer(step, result := fixtures.responses[step.id])
        except HarnessError as rejection:
            invalid(f"the response for {step.id!r}", rejection.message)
        hooks = fixtures.after_response.get(step.id, ())
        _run_hooks(run.scope, run.program.skill, f"after_response of {step.id!r}", hooks, json.dumps(result))
    return step


def _run_hooks(scope: Scope, skill: Skill, stage: str, hooks: Hooks, stdin: str | None = None) -> None:
    for argv in hooks:
        env = skill.env | {"YIELD_FIXTURE": "1"}
        outcome = drive(scope.run_command(argv, cwd=skill.folder, extra_env=env, stdin=stdin))
        if outcome.exit_code != 0:
            invalid(stage, describe_failure(argv, outcome))


def _read_fixtures(folder: Path) -> Fixtures:
    responses = _object(str(folder / "responses.json"), read_document(folder / "responses.json"))
    path = folder / "test.json"
    stages = read_settings(path) if path.exists() else {}
    check_keys(stages, ("version", "setup", "after_response", "teardown"), str(path))
    after = _object(f"{path}: after_response", stages.get("after_response") or {})
    return Fixtures(
        responses,
        _hooks(f"{path}: setup", stages.get("setup")),
        {id: _hooks(f"{path}: after_response.{id}", hooks) for id, hooks in after.items()},
        _hooks(f"{path}: teardown", stages.get("teardown")),
    )


def _object(where: str, data: object) -> dict[str, Any]:
    return data if isinstance(data, dict) else invalid(where, "must be a JSON object")


def _hooks(where: str, data: object) -> Hooks:
    if not isinstance(data, list | None):
        invalid(where, "must be a list of commands")
    return [read_argv(f"{where}[{position}]", argv) for position, argv in enumerate(data or ())]
