from pathlib import Path
from typing import Annotated

import typer

from harness.cli.asking import ask_at_terminal
from harness.cli.commands.skill._changes import carry_out, show
from harness.cli.commands.skill._flags import Agents, Language, Root
from harness.cli.flags import DryRun, Json
from harness.cli.output import STDERR
from harness.contract.checks import invalid
from harness.workflows.engine.questions import Question
from harness.workflows.skills.agents import choose_agents
from harness.workflows.skills.pointers import plan_pointers, project_root
from harness.workflows.skills.scaffold import HELPER_DESCRIPTION, HELPER_NAME, plan_helper


def command(
    language: Language = "python",
    agent: Agents = None,
    root: Root = None,
    dry_run: DryRun = False,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False,
    as_json: Json = False,
) -> None:
    """Add skills/write-skill to the project, and register it. It shows its plan and asks first.

    --language is that of the skills that the helper will write.
    """
    project = project_root(root, Path.cwd())
    folder = (project / "skills" / HELPER_NAME).resolve()
    pointers = plan_pointers({folder: HELPER_DESCRIPTION}, project, choose_agents(agent or (), project))
    changes = [*plan_helper(folder, language.lower()), *pointers]
    if not (yes or dry_run):
        show(changes, STDERR)
        if ask_at_terminal(Question("Make these changes?", {"yes": "", "no": ""})) != "yes":
            invalid("helper install", "nothing was written. Answer yes at a terminal, or give --yes.")
    carry_out(changes, dry_run=dry_run, as_json=as_json)
