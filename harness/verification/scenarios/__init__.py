"""What every harness must do, as runs of its real CLI against the scripted model.

A scenario knows a CLI only by its adapter's declarations. Starting a CLI takes seconds, so each run checks
several things.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from harness.adapters import Adapter
from harness.verification.scenarios import answers, endings
from harness.verification.scenarios.scenario_run import ScenarioRun


@dataclass(frozen=True)
class Scenario:
    run: Callable[[ScenarioRun], None]
    feature: str | None = None
    """The capability that a harness must claim for this to apply."""

    def applies_to(self, adapter: Adapter) -> bool:
        return self.feature is None or adapter.capabilities().supports(self.feature)


SCENARIOS: Mapping[str, Scenario] = {
    "write": Scenario(answers.write),
    "large-prompt": Scenario(answers.large_prompt),
    "schema": Scenario(answers.schema, "output_schema"),
    "resume": Scenario(answers.resume, "resume"),
    "read-only": Scenario(endings.read_only, "read-only"),
    "auth": Scenario(endings.auth),
    "kill": Scenario(endings.kill),
    "budget": Scenario(endings.budget, "budget"),
}
