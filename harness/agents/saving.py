"""Agent -> folder."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from harness.agents.definition import Agent
from harness.agents.files import File, naming_faults, under, write_files
from harness.agents.loading import AGENT_FILE, ENTRIES, VERSION
from harness.agents.markdown import to_yaml, with_front_matter
from harness.agents.parts import SKILL_FILE, Skill, slug
from harness.contract.checks import invalid
from harness.contract.data import plain_fields
from harness.documents.reading import MAX_DEPTH, TOO_DEEP


def save(agent: Agent, folder: Path, overwrite: bool) -> list[Path]:
    """With `overwrite`, the agent that is there is replaced whole. The folder's other files stay."""
    import tempfile

    files = _files(agent, "")
    existing = [name for name in ENTRIES if os.path.lexists(folder / name)]
    if existing and not overwrite:
        invalid(str(folder / existing[0]), "exists. Pass overwrite=True to replace the agent there.")
    with naming_faults(folder):
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".saving-", dir=folder) as aside:
            write_files(new := Path(aside, "new"), files)
            for name in existing:
                (folder / name).rename(Path(aside, name))
            for entry in list(new.iterdir()):
                entry.rename(folder / entry.name)
    return [folder / name for name in files]


def skill_text(skill: Skill, where: str = "") -> str:
    extras = _as_data(skill.front_matter, f"{where}skills.{skill.name}.front_matter")
    return with_front_matter({"name": skill.name, "description": skill.description, **extras}, skill.instructions)


def skill_files(skill: Skill, where: str = "") -> dict[str, File]:
    return {SKILL_FILE: File(skill_text(skill, where).encode()), **skill.files}


def stated(part: object) -> dict[str, Any]:
    """The fields of a part that are set."""
    return {key: value for key, value in plain_fields(part).items() if value not in (None, [])}


def _files(agent: Agent, where: str) -> dict[str, File]:
    files = {AGENT_FILE: File(to_yaml(_settings(agent, where)).encode())}
    if agent.instructions:
        files["instructions.md"] = File(f"{agent.instructions}\n".encode())
    for skill in agent.skills:
        files |= under(f"skills/{slug(skill.name)}", skill_files(skill, where))
    for name, subagent in agent.subagents.items():
        files |= under(f"subagents/{name}", _files(subagent, f"{where}subagents.{name}."))
    return files | under("workflows", agent.workflow_files)


def _settings(agent: Agent, where: str) -> dict[str, Any]:
    settings = {
        "version": VERSION,
        "description": agent.description,
        "model": agent.model,
        "effort": agent.effort,
        "goal": agent.goal and stated(agent.goal),
        "tools": agent.tools and stated(agent.tools),
        "permissions": stated(agent.permissions),
        "mcp_servers": {name: stated(server) for name, server in agent.mcp_servers.items()},
        "options": _as_data(agent.options, f"{where}options"),
    }
    return {key: value for key, value in settings.items() if value}


def _as_data(value: object, where: str, depth: int = 1) -> Any:
    """Refuses what a file cannot hold, such as a callback."""
    if depth >= MAX_DEPTH:
        invalid(where, TOO_DEEP)
    if isinstance(value, Mapping):
        return {_as_data(key, where): _as_data(item, f"{where}.{key}", depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_as_data(item, f"{where}[{index}]", depth + 1) for index, item in enumerate(value)]
    if value is None or type(value) in (str, int, bool) or (type(value) is float and math.isfinite(value)):
        return value
    kind = "a callback" if callable(value) else f"this {type(value).__name__}"
    return invalid(where, f"a folder cannot hold {kind}. Remove it, and save again.")
