"""One cap on dollars and tokens, over all of a run's steps and invocations."""

from __future__ import annotations

from dataclasses import replace

from harness.budget.pricing import make_bill
from harness.contract.events import Event
from harness.contract.failure import Failure
from harness.contract.result import RunResult
from harness.contract.spec import RunSpec
from harness.contract.usage import Spend
from harness.parsers._meter import Charge
from harness.scope.planning import requested_model
from harness.workflows.engine.agent_tasks import spend_of, total_spend
from harness.workflows.engine.history import History


class Budget:
    def __init__(self, spec: RunSpec, history: History) -> None:
        self._caps = {"max_cost_usd": spec.max_cost_usd, "max_tokens": spec.max_tokens}
        self._settled = total_spend(history)
        self._running: dict[str, Spend] = {}
        self._unpriced: str | None = None

    def note(self, key: str, so_far: Spend) -> None:
        self._running[key] = so_far

    def settle(self, key: str, result: RunResult) -> None:
        self._running.pop(key, None)
        self._settled += spend_of(result)
        if result.cost_usd is None and (result.ok or result.tokens_in):
            self._unpriced = key

    def overspending(self) -> Failure | None:
        """A reason to stop the steps that are running."""
        return next((self._used_up(name) for name, left in self._left().items() if left < 0), None)

    def refusal(self) -> Failure | None:
        """A reason to start no other."""
        if self._unpriced and self._caps["max_cost_usd"]:
            return Failure("budget", f"max_cost_usd cannot be held: the cost of step {self._unpriced} is unknown")
        return next((self._used_up(name) for name, left in self._left().items() if left <= 0), None)

    def applied_to(self, spec: RunSpec) -> RunSpec:
        """A step is capped itself, so it is refused or stopped if its model has no price."""
        caps = {name: min(left, getattr(spec, name) or left) for name, left in self._left().items()}
        return replace(spec, **caps)  # type: ignore[arg-type]

    def _spent(self) -> dict[str, float]:
        spend = sum(self._running.values(), self._settled)
        return {"max_cost_usd": round(spend.cost_usd or 0, 12), "max_tokens": spend.tokens}

    def _left(self) -> dict[str, float]:
        return {name: cap - self._spent()[name] for name, cap in self._caps.items() if cap is not None}

    def _used_up(self, name: str) -> Failure:
        message = f"the workflow has used {self._spent()[name]:.9g} of its {name}={self._caps[name]:.9g}"
        return Failure("budget", f"{message}. It can be resumed with a larger one.")


class Tally:
    """What a run has spent so far, by its `usage` events."""

    def __init__(self, spec: RunSpec) -> None:
        self._spec = spec
        self._counted = Spend()
        self._estimate: float | None = None

    def add(self, event: Event) -> Spend:
        assert event.spend is not None
        self._counted += event.spend
        if self._counted.cost_usd is not None and not self._spec.prices:  # The CLI's own figure covers earlier calls.
            return self._counted
        charge = Charge(event.model, replace(event.spend, cost_usd=None), calls=None)
        if cost := make_bill([charge], requested_model(self._spec), self._spec.prices).total.cost_usd:
            self._estimate = (self._estimate or 0) + cost
        return replace(self._counted, cost_usd=self._estimate)
