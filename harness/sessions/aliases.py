"""The names that harness-cli's programs read on a session's values. Each only restates a field."""

from __future__ import annotations

from collections.abc import Mapping

from harness.contract.capabilities import Grade
from harness.contract.failure import Failure


def _supports(feature: str) -> property:
    return property(lambda self: self.features[feature] != "unsupported", doc=f"Whether it supports {feature!r}.")


class CapabilityAliases:
    features: Mapping[str, Grade]

    events = _supports("events")
    interrupt = _supports("interrupt")
    follow_up = _supports("follow_up")
    resume = _supports("resume")
    approval = _supports("approvals")
    concurrent_turns = False
    """No backend takes a turn during another."""


class TurnResultAliases:
    failure: Failure | None

    @property
    def error(self) -> str | None:
        """The message of `failure`."""
        return self.failure.message if self.failure else None
