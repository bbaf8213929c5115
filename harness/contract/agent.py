"""What planning needs of a portable agent. `Agent` provides it, from a layer that planning knows nothing of."""

import importlib
import os
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, Self

from harness.contract.goal import Goal


class AgentDefinition(ABC):
    folder: Path | None
    """Where it was loaded from."""

    @classmethod
    @abstractmethod
    def from_folder(cls, path: str | os.PathLike[str]) -> Self: ...

    @abstractmethod
    def _settle(self, spec: Any) -> Any:
        """A run's or a session's spec, with this agent's model, effort and goal as defaults, and within its limits."""

    @abstractmethod
    def _lower(self, draft: Any, adapter: Any) -> str:
        """Add to a Draft what that Adapter's CLI takes natively, and return the rest as instructions."""


def as_agent(value: AgentDefinition | str | os.PathLike[str]) -> AgentDefinition:
    """The agent itself, or the one in that folder. The class is found by name, as an adapter is."""
    if isinstance(value, AgentDefinition):
        return value
    implementation: type[AgentDefinition] = importlib.import_module("harness.agents.definition").Agent
    return implementation.from_folder(value)


def goal_section(goal: Goal | str | None) -> str:
    """A goal, as instructions."""
    if isinstance(goal, Goal):
        budget = f"\n\nSpend at most {goal.token_budget} tokens on it." if goal.token_budget else ""
        goal = goal.objective + budget
    return f"# Goal\n\nKeep working toward this until it is met:\n\n{goal}" if goal and goal.strip() else ""
