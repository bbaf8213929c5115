"""What a spec knows of a portable agent. `Agent`, in a higher layer, is the implementation."""

import os
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Self

from harness.contract.goal import Goal


class AgentDefinition(ABC):
    folder: Path | None
    """Where it was loaded from."""

    @classmethod
    @abstractmethod
    def from_folder(cls, path: str | os.PathLike[str]) -> Self: ...


def goal_section(goal: Goal | str | None) -> str:
    """A goal, as instructions."""
    if isinstance(goal, Goal):
        budget = f"\n\nSpend at most {goal.token_budget} tokens on it." if goal.token_budget else ""
        goal = goal.objective + budget
    return f"# Goal\n\nKeep working toward this until it is met:\n\n{goal}" if goal and goal.strip() else ""
