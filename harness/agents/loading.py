"""Folder -> Agent. A fault names the file, and the key if it has one."""

from __future__ import annotations

import os
from collections.abc import Collection
from pathlib import Path
from typing import Any, TypeVar

from harness.agents.definition import Agent
from harness.agents.files import Tree
from harness.agents.markdown import split_front_matter
from harness.agents.parts import SKILL_FILE, McpServer, Permissions, Skill, Tools
from harness.contract.checks import annotations_of, check_keys, check_version, invalid, naming
from harness.contract.data import from_data
from harness.contract.goal import Goal
from harness.documents.reading import parse_yaml

T = TypeVar("T")

VERSION = 1
AGENT_FILE = "agent.yaml"
COLLECTION_FILE = "yoke.yaml"
ENTRIES = (AGENT_FILE, "instructions.md", "instructions", "skills", "subagents", "workflows")

_PLAIN_KEYS = ("description", "instructions", "model", "effort", "options")
_KEYS = (*_PLAIN_KEYS, "goal", "tools", "permissions", "mcp_servers")
# Yoke saves how far a goal has come. A run starts afresh.
_GOAL_PROGRESS = ("status", "tokens_used", "time_used_seconds")
# Yoke reads the older YAML in which these are true and false. Our reader leaves them as text.
_SWITCH_WORDS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
# To pass over one of these would run the agent without its limits or its instructions.
_MISNAMED = {
    **{name: name for name in ENTRIES},
    "agent.yml": AGENT_FILE,
    "yoke.yml": COLLECTION_FILE,
    **dict.fromkeys(("instruction.md", "instructions.txt", "instructions.md.txt"), "instructions.md"),
    "skill": "skills",
    "subagent": "subagents",
    "sub-agents": "subagents",
}


def load_agent(folder: Path) -> Agent:
    return _agent(Tree(folder), folder)


def load_skill(path: Path) -> Skill:
    if path.name == SKILL_FILE:
        path = path.parent
    return _skill(Tree(path if os.path.isdir(path) else Path(os.path.realpath(path)).parent), path)


def read_settings(tree: Tree, path: Path, keys: Collection[str]) -> dict[str, Any]:
    """The keys of a YAML file that have a value."""
    data = parse_yaml(tree.text(path), str(path))
    settings = _mapping(str(path), {} if data is None else data)
    check_version(path, settings.pop("version", VERSION), VERSION)
    check_keys(settings, keys, str(path))
    return settings


def _agent(tree: Tree, folder: Path) -> Agent:
    present = _entries(tree, folder)
    path = folder / AGENT_FILE
    settings = read_settings(tree, path, _KEYS) if AGENT_FILE in present else {}
    with naming(path):
        values = _values(settings)
    if instructions := _instructions(tree, folder):
        if "instructions" in values:
            invalid(f"{path}: instructions", "are also in Markdown files. Keep them in one place.")
        values["instructions"] = instructions
    skills = [_skill(tree, child) for child in _members(tree, folder / "skills") if _is_skill(child)]
    subagents = {
        child.name: _agent(tree, child) for child in _members(tree, folder / "subagents") if _is_subagent(child)
    }
    workflow_files = tree.files(folder / "workflows")
    with naming(path):
        return Agent(
            **values, skills=skills, subagents=subagents, workflow_files=workflow_files, folder=folder.absolute()
        )


def _entries(tree: Tree, folder: Path) -> set[str]:
    present = {child.name for child in tree.children(folder)}
    for name in sorted(present):
        if (meant := _MISNAMED.get(name.lower())) and meant not in present:
            invalid(str(folder / name), f"would not be read. Name it {meant}.")
    if not present & {AGENT_FILE, "instructions.md", "instructions"}:
        if COLLECTION_FILE in present:
            invalid(str(folder), "is a collection of agents. Name one of them.")
        invalid(str(folder / AGENT_FILE), "does not exist, and neither does instructions.md")
    return present


def _values(settings: dict[str, Any]) -> dict[str, Any]:
    values = {key: settings[key] for key in _PLAIN_KEYS if key in settings}
    for key, kind in (("tools", Tools), ("permissions", Permissions)):
        if key in settings:
            choices = {name: _choice(word) for name, word in _mapping(key, settings[key]).items()}
            values[key] = _build(key, kind, choices)
    if "goal" in settings:
        values["goal"] = _goal(settings["goal"])
    servers = _mapping("mcp_servers", settings.get("mcp_servers", {}))
    values["mcp_servers"] = {name: _build(f"mcp_servers.{name}", McpServer, data) for name, data in servers.items()}
    return values


def _choice(word: object) -> object:
    return _SWITCH_WORDS.get(word.lower(), word.lower()) if isinstance(word, str) else word


def _goal(data: object) -> Goal | None:
    values: dict[str, Any] = {"objective": data} if isinstance(data, str) else _mapping("goal", data)
    check_keys(values, ("objective", "token_budget", *_GOAL_PROGRESS), "goal")
    if "objective" not in values:
        invalid("goal", "the key 'objective' is missing")
    status = values.get("status", "active")
    check_keys([status], ("active", "paused", "blocked", "usage_limited", "budget_limited", "complete"), "goal.status")
    return Goal(values["objective"], values.get("token_budget")) if status == "active" else None


def _build(where: str, kind: type[T], data: object) -> T:
    values = _mapping(where, data)
    check_keys(values, annotations_of(kind), where)
    with naming(where, "."):  # The class checks its own values.
        return from_data(where, kind, values)


def _mapping(where: str, data: object) -> dict[str, Any]:
    if not isinstance(data, dict):
        invalid(where, f"expected a mapping of keys to values, got {type(data).__name__}")
    return {key: value for key, value in data.items() if value is not None}


def _instructions(tree: Tree, folder: Path) -> str:
    paths = [child for child in _members(tree, folder / "instructions") if _is_markdown(child)]
    if os.path.lexists(folder / "instructions.md"):
        paths.insert(0, folder / "instructions.md")
    return "\n\n".join(filter(None, (tree.text(path).strip() for path in paths)))


def _skill(tree: Tree, path: Path) -> Skill:
    is_folder = os.path.isdir(path)
    source = path / SKILL_FILE if is_folder else path
    header, body = split_front_matter(tree.text(source), str(source))
    if not header and not body:
        invalid(str(source), "is empty")
    name = header.pop("name", None) or (Path(os.path.abspath(path)).name if is_folder else path.stem)
    description = header.pop("description", None) or _first_line(body) or name
    files = tree.files(path) if is_folder else {}
    files.pop(SKILL_FILE, None)
    with naming(source):
        folder = path.absolute() if is_folder else None
        return Skill(name, description, body, front_matter=header, files=files, folder=folder)


def _first_line(body: str) -> str:
    return body.partition("\n")[0].strip("# \t")


def _members(tree: Tree, folder: Path) -> list[Path]:
    return [child for child in tree.children(folder) if not child.name.startswith(".")]


def _is_markdown(path: Path) -> bool:
    return path.suffix.lower() == ".md"


def _is_skill(path: Path) -> bool:
    """A broken link counts, so that it is reported."""
    return _is_markdown(path) or not os.path.isfile(path)


def _is_subagent(path: Path) -> bool:
    if _is_markdown(path) and path.stem.upper() != "README" and os.path.isfile(path):
        invalid(str(path), f"would not be read. A subagent is a folder, such as {path.stem}/instructions.md.")
    return not os.path.isfile(path)
