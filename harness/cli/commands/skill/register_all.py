from pathlib import Path
from typing import Annotated

import typer

from harness.cli.commands.skill._changes import carry_out
from harness.cli.commands.skill._flags import Agents, Root
from harness.cli.flags import DryRun, Json
from harness.contract.checks import invalid
from harness.workflows.skills.agents import choose_agents
from harness.workflows.skills.pointers import describe_skills, plan_pointers, plan_pruning, project_root, skills_in


def command(
    folder: Annotated[str, typer.Argument(metavar="FOLDER", help="The folder that holds the skills.")],
    agent: Agents = None,
    root: Root = None,
    dry_run: DryRun = False,
    prune: Annotated[bool, typer.Option("--prune", help="Remove the pointers to skills that have left it.")] = False,
    as_json: Json = False,
) -> None:
    """Register every skill in a folder. If one cannot be, none is."""
    parent = Path(folder).resolve()
    if not (skills := skills_in(parent)) and not prune:
        invalid(str(parent), "none of the folders in it has a skill.json")
    project = project_root(root, parent)
    agents = choose_agents(agent or (), project)
    changes = plan_pointers(describe_skills(skills), project, agents)
    if prune:
        changes += plan_pruning(parent, project, agents)
    carry_out(changes, dry_run=dry_run, as_json=as_json)
