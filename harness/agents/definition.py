"""An agent, apart from the CLI that will run it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from harness.agents.files import File
from harness.agents.parts import McpServer, Permissions, Skill, Tools, check_files, normalize, slug, tidy
from harness.contract.agent import AgentDefinition
from harness.contract.checks import check_instance, check_value, invalid
from harness.contract.goal import Goal
from harness.contract.spec import StrPath

if TYPE_CHECKING:
    from harness.agents.bundling import Bundle

MAX_NAME_CHARACTERS = 64


@dataclass(frozen=True)
class Agent(AgentDefinition):
    """Instructions, skills, subagents, a goal and limits. `RunSpec.agent` applies them to any harness."""

    instructions: str | None = field(default=None, repr=False)
    _: KW_ONLY
    description: str | None = None
    """What it is for. A parent reads this to choose a subagent."""
    model: str | None = None
    effort: str | None = None
    goal: Goal | None = None
    tools: Tools | None = None
    permissions: Permissions = field(default_factory=Permissions)
    skills: Sequence[Skill] = ()
    subagents: Mapping[str, Agent] = field(default_factory=dict)
    mcp_servers: Mapping[str, McpServer] = field(default_factory=dict)
    options: Mapping[str, Any] = field(default_factory=dict)
    """Settings for other programs. They are saved with the agent, and no run reads them."""
    workflow_files: Mapping[str, File] = field(default_factory=dict, repr=False)
    """What is under `workflows/`."""
    folder: Path | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        for name in ("instructions", "description", "model", "effort"):
            check_value(name, getattr(self, name), str | None)
            normalize(self, **{name: tidy(getattr(self, name) or "") or None})
        if self.instructions is None and self.description is None:
            invalid("instructions", "an agent needs these or a description")
        _check_parts(self)
        normalize(
            self,
            model=None if (self.model or "").lower() == "inherit" else self.model,
            skills=tuple(sorted(self.skills, key=lambda skill: skill.name)),
        )

    @classmethod
    def from_folder(cls, path: StrPath) -> Agent:
        """Read a folder whole. The agent does not change when the folder does."""
        from harness.agents.loading import load_agent

        return load_agent(Path(path))

    def save(self, path: StrPath, *, overwrite: bool = False) -> list[Path]:
        """Write a folder that needs nothing outside it and loads as an equal agent. Returns the files."""
        from harness.agents.saving import save

        return save(self, Path(path), overwrite)

    def bundle(self, harness: str, *, name: str | None = None) -> Bundle:
        """This agent as a CLI's own project files, under `name` or else its folder's. Nothing is written yet."""
        from harness.agents.bundling import bundle

        return bundle(self, harness, name)


def as_agent(value: AgentDefinition | StrPath) -> Agent:
    """The agent itself, or the one in that folder."""
    if isinstance(value, AgentDefinition):
        check_instance("agent", value, Agent)
        return cast(Agent, value)
    return Agent.from_folder(value)


def _check_parts(agent: Agent) -> None:
    for name in ("model", "effort"):
        if re.search(r"[{}\n]", value := getattr(agent, name) or ""):  # Some CLIs expand braces in their settings.
            invalid(name, f"{value!r} is not a name")
    check_value("goal", agent.goal, Goal | None)
    if agent.goal and not agent.goal.objective.strip():
        invalid("goal.objective", "is empty")
    check_value("tools", agent.tools, Tools | None)
    check_value("permissions", agent.permissions, Permissions)
    check_value("mcp_servers", agent.mcp_servers, Mapping[str, McpServer])
    check_value("options", agent.options, Mapping[str, Any])
    check_value("skills", agent.skills, Sequence[Any])
    check_value("subagents", agent.subagents, Mapping[str, Any])
    check_files("workflow_files", agent.workflow_files)
    _check_members("skills", agent.skills, Skill)
    _check_members("subagents", agent.subagents.values(), Agent)
    _check_names("skills", [skill.name for skill in agent.skills])
    _check_names("subagents", agent.subagents)
    _check_names("mcp_servers", agent.mcp_servers)
    for name in agent.subagents:
        if not re.fullmatch(r"[^./][^/]*", name):
            invalid("subagents", f"{name!r} cannot be the name of a folder")


def _check_members(where: str, members: Iterable[object], kind: type) -> None:
    for member in members:
        if not isinstance(member, kind):
            invalid(where, f"each must be of the class {kind.__name__}, got {type(member).__name__}")


def _check_names(where: str, names: Iterable[str]) -> None:
    seen: dict[str, str] = {}
    for name in names:
        if len(name) > MAX_NAME_CHARACTERS:
            invalid(where, f"the name {name!r} is longer than {MAX_NAME_CHARACTERS} characters")
        if slug(name) in seen:
            invalid(where, f"{seen[slug(name)]!r} and {name!r} would have the same name in a CLI")
        seen[slug(name)] = name
