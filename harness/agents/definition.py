"""An agent, apart from the CLI that will run it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self, cast

from harness.agents.bundling import Bundle, make_bundle
from harness.agents.files import Tree
from harness.agents.folders import read_agent, write_agent
from harness.agents.parts import AgentParts
from harness.contract.agent import AgentDefinition
from harness.contract.checks import check_instance
from harness.contract.spec import StrPath


@dataclass(frozen=True)
class Agent(AgentParts, AgentDefinition):
    """Instructions, skills, subagents, a goal and limits. `RunSpec.agent` applies them to any harness.

    A wrong value raises `HarnessError`, naming its field.
    """

    subagents: Mapping[str, Agent] = field(default_factory=dict, kw_only=True)
    """By name. On a CLI that takes no subagents, the model plays each one itself."""

    @classmethod
    def from_folder(cls, path: StrPath) -> Self:
        """Read a folder whole. The agent does not change when the folder does.

        Raises `HarnessError`, naming the file and key, if a file is malformed, misnamed, too large, or a link that
        leaves the folder.
        """
        return read_agent(cls, Tree(Path(path)), Path(path))

    def save(self, path: StrPath, *, overwrite: bool = False) -> list[Path]:
        """Write a folder that needs nothing outside it and loads as an equal agent. Returns the files.

        With `overwrite`, an agent that is there is replaced whole, and the folder's other files stay. Without it, or
        if a file cannot hold some value, this raises `HarnessError` and writes nothing.
        """
        return write_agent(self, Path(path), overwrite)

    def bundle(self, harness: str, *, name: str | None = None) -> Bundle:
        """This agent as a CLI's own project files, under `name` or else its folder's. Nothing is written yet.

        Raises `HarnessError` if that CLI has no such files, or they cannot hold the agent to one of its limits.
        """
        return make_bundle(self, harness, name)


def as_agent(value: AgentDefinition | StrPath) -> Agent:
    """The agent itself, or the one in that folder. Raises as `Agent.from_folder` does."""
    if isinstance(value, AgentDefinition):
        check_instance("agent", value, Agent)
        return cast(Agent, value)
    return Agent.from_folder(value)
