"""Answering a skill's agent tasks with real runs. Its questions are still a person's to answer."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from harness.contract.checks import invalid
from harness.contract.result import RunResult
from harness.contract.script import Step
from harness.contract.spec import RunSpec
from harness.scope.planning import make_plan
from harness.workflows.engine.agent_tasks import run_agent, total_spend
from harness.workflows.engine.history import History
from harness.workflows.engine.questions import Asker
from harness.workflows.engine.staging import staged
from harness.workflows.skills.skill import Skill
from harness.workflows.skills.supervisor import SkillRun
from harness.workflows.skills.wire import Request


@dataclass(frozen=True)
class Unattended:
    """An `Answerer`. Each task is a new run of `spec`, whose budgets are for all of the skill's run."""

    spec: RunSpec
    rehearse: bool | Sequence[Step]
    ask: Asker
    on_result: Callable[[RunResult], object]

    def __post_init__(self) -> None:
        make_plan(replace(self.spec, prompt="A task."))  # Refused before any command has run.

    def __call__(self, run: SkillRun, request: Request) -> None:
        if request.kind == "agent_task":
            task = replace(self.spec, prompt=_prompt(run.program.skill, request), output_schema=request.schema)
            with staged(_with_what_is_left(task, run.history), self.rehearse) as task:
                self.on_result(run_agent(run.journal, request.key, task))
        elif (answer := self.ask(request.question)) is not None:
            run.answer(request, {"value": answer})


def _prompt(skill: Skill, request: Request) -> str:
    parts = [
        f"This is one step of the skill in {skill.folder}. Do this step alone, and do not start the skill yourself.",
        request.payload["instruction"],
    ]
    if (context := request.payload.get("context")) is not None:
        parts.append(f"Its context, as JSON:\n{json.dumps(context, ensure_ascii=False)}")
    return "\n\n".join(parts)


def _with_what_is_left(spec: RunSpec, history: History) -> RunSpec:
    spent = total_spend(history)
    dollars = spec.max_cost_usd and spec.max_cost_usd - (spent.cost_usd or 0)
    tokens = spec.max_tokens and spec.max_tokens - spent.tokens
    for name, left in {"max_cost_usd": dollars, "max_tokens": tokens}.items():
        if left is not None and left <= 0:
            invalid(name, "the run's earlier tasks have used it up. Resume with a larger one.")
    return replace(spec, max_cost_usd=dollars, max_tokens=tokens)
