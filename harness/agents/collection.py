"""A folder of named agents."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from harness.agents.definition import Agent
from harness.agents.files import Tree
from harness.agents.folders import COLLECTION_FILE, read_settings
from harness.contract.checks import check_value, invalid, naming, suggestion
from harness.contract.spec import StrPath


@dataclass(frozen=True)
class Collection:
    """What a `yoke.yaml` lists. An agent is read when it is asked for."""

    folder: Path
    """Where the `yoke.yaml` is."""
    agents: Mapping[str, Path]
    """Each agent's folder, by its name."""
    default_provider: str | None = None
    """As it is written there. `default_harness` is the harness that it names."""

    @classmethod
    def from_folder(cls, path: StrPath) -> Collection:
        """Read a `yoke.yaml`. Raises `HarnessError` if it is malformed, or lists a folder that is not in this one."""
        folder = Path(path)
        settings = read_settings(Tree(folder), folder / COLLECTION_FILE, ("agents", "default_provider"))
        with naming(folder / COLLECTION_FILE):
            check_value("default_provider", settings.get("default_provider"), str | None)
            if not settings.get("agents"):
                invalid("agents", "lists none")
            check_value("agents", settings["agents"], Mapping[str, str])
            agents = {name: _member(folder, name, place) for name, place in settings["agents"].items()}
        return cls(folder.absolute(), agents, settings.get("default_provider"))

    @property
    def default_harness(self) -> str | None:
        """The harness that `default_provider` names."""
        return harness_of_provider(self.default_provider or "") or None

    def names(self) -> tuple[str, ...]:
        """The names of its agents, sorted."""
        return tuple(sorted(self.agents))

    def agent(self, name: str) -> Agent:
        """Read one of its agents. Raises `HarnessError` if there is none so named, or its folder is malformed."""
        if name not in self.agents:
            invalid(f"{self.folder / COLLECTION_FILE}: agents", f"has no {name!r}. {suggestion(name, self.names())}")
        return Agent.from_folder(self.agents[name])


def harness_of_provider(provider: str) -> str:
    """Our name for one of Yoke's providers. What follows a colon, as in `codex:app`, chooses nothing."""
    name = provider.partition(":")[0].strip().lower()
    return "claude-code" if name == "claude" else name


def choose_agent(path: StrPath, name: str | None = None) -> tuple[Agent, str | None]:
    """The agent in a folder, or the one so named in a collection, with that collection's default harness."""
    if name is None and not os.path.lexists(Path(path, COLLECTION_FILE)):
        return Agent.from_folder(path), None
    collection = Collection.from_folder(path)
    if name is None and len(collection.agents) > 1:
        invalid(os.fspath(path), f"is a collection. Name one of its agents: {', '.join(collection.names())}.")
    return collection.agent(collection.names()[0] if name is None else name), collection.default_harness


def _member(folder: Path, name: str, place: str) -> Path:
    path = folder / place
    if not Path(os.path.realpath(path)).is_relative_to(os.path.realpath(folder)):
        invalid(f"agents.{name}", f"{place!r} leaves the folder")
    if not os.path.isdir(path):
        invalid(f"agents.{name}", f"{place!r} is not a folder")
    return path.absolute()
