from pathlib import Path

from harness.cli.commands.skill._changes import carry_out
from harness.cli.commands.skill._flags import Agents, Folder, Root
from harness.cli.flags import DryRun, Json
from harness.workflows.skills.agents import choose_agents
from harness.workflows.skills.pointers import describe_skills, plan_pointers, project_root


def command(
    folder: Folder, agent: Agents = None, root: Root = None, dry_run: DryRun = False, as_json: Json = False
) -> None:
    """Offer a skill to coding agents, by a small SKILL.md in each one's project folder."""
    skill = Path(folder).resolve()
    descriptions, project = describe_skills([skill]), project_root(root, skill)
    changes = plan_pointers(descriptions, project, choose_agents(agent or (), project))
    carry_out(changes, dry_run=dry_run, as_json=as_json)
