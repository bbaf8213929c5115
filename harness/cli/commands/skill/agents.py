from pathlib import Path

from harness.cli.flags import Json
from harness.cli.output import print_json
from harness.cli.tables import print_table
from harness.workflows.skills.agents import SKILL_FOLDERS, VERIFIED, is_detected


def command(as_json: Json = False) -> None:
    """List the agents that a skill can be registered with, and the folder that each reads.

    A verified agent's real CLI is tested to offer a registered skill to its model.
    """
    marks = {agent: {"verified": agent in VERIFIED, "detected": is_detected(agent, Path())} for agent in SKILL_FOLDERS}
    if as_json:
        agents = [{"name": agent, "folder": folder, **marks[agent]} for agent, folder in SKILL_FOLDERS.items()]
        print_json({"ok": True, "agents": agents})
    else:
        words = {agent: ["yes" if mark else "" for mark in marks[agent].values()] for agent in marks}
        print_table(
            ["agent", "folder", "verified", "detected"], ([*row, *words[row[0]]] for row in SKILL_FOLDERS.items())
        )
