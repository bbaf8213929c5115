"""An agent as one CLI's own project files, for use without harness."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NoReturn

from harness.adapters._registry import get_adapter
from harness.agents import wording
from harness.agents.definition import Agent
from harness.agents.files import File, under
from harness.agents.installing import install_files
from harness.agents.limits import limits
from harness.agents.lowering import Subagent, get_lowering
from harness.agents.parts import Skill, slug
from harness.agents.saving import skill_files
from harness.contract.agent import goal_section
from harness.contract.checks import check_value, invalid
from harness.contract.errors import HarnessError
from harness.contract.spec import StrPath


@dataclass(frozen=True)
class Bundle:
    harness: str
    name: str
    files: Mapping[str, File]
    """By path from the project's root."""
    left_out: tuple[str, ...]
    """The parts of the agent that these files do not hold."""

    def write(self, target: StrPath) -> list[Path]:
        """Put the files in a project, in place of those from an earlier bundle of this name. Returns them."""
        install_files(Path(target), self.files, f"{slug(self.harness)}/{self.name}")
        return [Path(target, name) for name in self.files]


def bundle(agent: Agent, harness: str, name: str | None) -> Bundle:
    check_value("name", name, str | None)
    name = name or (agent.folder.resolve().name if agent.folder else "agent")
    bundler = _Bundler(harness)
    bundler.add(name, agent, "", frozenset())
    return Bundle(harness, slug(name), bundler.files, tuple(bundler.left_out))


class _Bundler:
    """A project has one set of skills and one of agents, so what is nested is laid side by side."""

    def __init__(self, harness: str) -> None:
        self._adapter = get_adapter(harness)
        self._lowering = get_lowering(self._adapter)
        self.files: dict[str, File] = {}
        self.left_out: list[str] = []
        if self._lowering.skills_folder is None:
            self._refuse("bundle", "has no project files for agents that harness knows of")

    def add(self, name: str, agent: Agent, where: str, inherited: frozenset[str]) -> None:
        removed = inherited.union(*self._removals(agent, where))
        if removed:  # It could hand the work to one that has the tools.
            removed |= {"agent"}
        delegates = agent.subagents and not removed
        delegation = wording.delegation_section(map(slug, agent.subagents)) if delegates else None
        prompt = wording.joined([agent.instructions or agent.description, delegation, goal_section(agent.goal)])
        self._add_role(Subagent.of(name, agent, prompt, removed, self._adapter.resolve_model), where)
        for skill in agent.skills:
            self._add_skill(skill, f"{where}skills.{skill.name}")
        for child, subagent in agent.subagents.items():
            self.add(child, subagent, f"{where}subagents.{child}.", removed)
        self.left_out += [f"{where}mcp_servers.{server}" for server in agent.mcp_servers]
        self.left_out += [f"{where}workflows"] if agent.workflow_files else []

    def _removals(self, agent: Agent, where: str) -> Iterator[frozenset[str]]:
        for limit in limits(agent, "upstream", self._adapter.capabilities(), self._lowering):
            if limit.conflict or limit.removes - self._lowering.removable_from_subagent:
                self._refuse(f"agent.{where}{limit.key}", "cannot hold an agent to this limit by its project files")
            yield limit.removes

    def _add_role(self, role: Subagent, where: str) -> None:
        if self._lowering.subagents_folder is None:
            self._add_skill(Skill(role.name, role.description, role.prompt), f"{where}name")
        else:
            file = File(self._lowering.subagent_text(role).encode())
            self._add_files({self._lowering.subagent_path(role): file}, f"{where}name")
        lost = (key for key in ("model", "effort") if getattr(role, key) and key not in self._lowering.subagent_keys)
        self.left_out += [where + key for key in lost]

    def _add_skill(self, skill: Skill, where: str) -> None:
        name = slug(skill.name)
        self._add_files(under(f"{self._lowering.skills_folder}/{name}", skill_files(replace(skill, name=name))), where)

    def _add_files(self, files: Mapping[str, File], where: str) -> None:
        for path, file in files.items():
            if self.files.setdefault(path, file) != file:
                invalid(f"agent.{where}", f"needs {path}, and so does another part. Rename one of them.")

    def _refuse(self, option: str, reason: str) -> NoReturn:
        raise HarnessError("unsupported-capability", f"{option}: {self._adapter.name} {reason}")
