"""Answering a skill's agent tasks with real runs. Its questions are still a person's to answer."""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import dataclass, replace

from harness.contract.errors import HarnessError
from harness.contract.result import RunResult
from harness.contract.spec import RunSpec
from harness.process.steps import drive
from harness.workflows.engine.agent_tasks import run_agent
from harness.workflows.engine.questions import Asker
from harness.workflows.skills.skill import Skill
from harness.workflows.skills.supervisor import SkillRun
from harness.workflows.skills.wire import Request


@dataclass(frozen=True)
class Unattended:
    """An `Answerer`. Each task is a new run of `spec`, whose budgets are for all of the skill's run."""

    spec: RunSpec
    ask: Asker
    on_result: Callable[[RunResult], object]

    def __call__(self, run: SkillRun, request: Request) -> None:
        if request.kind == "agent_task":
            if exhausted := run.scope.budget.exhausted():
                raise HarnessError("invalid-options", exhausted.message)
            task = replace(self.spec, prompt=_prompt(run.program.skill, request), output_schema=request.schema)
            self.on_result(drive(run_agent(run.scope, run.journal, request.key, task)))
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
