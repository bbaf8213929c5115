"""What an agent works toward, over more than one turn."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Goal:
    objective: str
    token_budget: int | None = None
    """How many tokens the agent may spend on it. Only a harness with goals of its own can hold it to that."""
