"""Caps on dollars and tokens, for a run and for whatever it is part of."""

from __future__ import annotations

import threading
from collections.abc import Iterator

from harness.contract.failure import Failure
from harness.contract.spec import AgentOptions
from harness.contract.usage import Spend
from harness.process.clock import CLOCK

# The call that passes a cap is often an agent's last, and it says so a moment later.
_SOFT_CAP_GRACE_SECONDS = 0.5


class Budget:
    """What one job has spent, with its caps. Budgets form a tree, and any thread may use one.

    A run prices its own usage, call by call, and gives the total to `update`. Each ancestor adds up its descendants
    and prices nothing again, so a workflow or a batch always agrees with its runs.
    """

    def __init__(
        self,
        max_cost_usd: float | None = None,
        max_tokens: int | None = None,
        max_model_calls: int | None = None,
        *,
        parent: Budget | None = None,
        owner: str | None = None,
        is_soft: bool = False,
    ) -> None:
        """`owner` names a job of many runs, such as "workflow".

        Passing a soft cap is no agent's failure: one that has finished keeps its result, and the others are cancelled.
        """
        self.max_cost_usd, self.max_tokens, self.max_model_calls = max_cost_usd, max_tokens, max_model_calls
        self.cost_usd, self.tokens, self.calls = 0.0, 0, 0
        """As far as they are known, with those of all descendants."""
        self._owner, self._is_soft = owner, is_soft
        self._lineage: list[Budget] = [*parent._lineage, self] if parent else [self]
        self._lock: threading.RLock = parent._lock if parent else threading.RLock()
        self._own_cost_usd, self._own_tokens = 0.0, 0
        self._passed_at: float | None = None
        self.caps_cost = any(budget.max_cost_usd is not None for budget in self._lineage)
        self.is_capped = self.caps_cost or any(budget.max_tokens is not None for budget in self._lineage)

    @classmethod
    def capped_by(cls, options: AgentOptions, *, parent: Budget | None = None, owner: str | None = None) -> Budget:
        return cls(options.max_cost_usd, options.max_tokens, options.max_model_calls, parent=parent, owner=owner)

    def child(self) -> Budget:
        return Budget(parent=self)

    def admit_call(self) -> Failure | None:
        """Count one more model call, unless this budget or an ancestor has reached a cap."""
        with self._lock:
            if (refusal := next(filter(None, (budget.exhausted() for budget in self._lineage)), None)) is None:
                self.count_calls(1)
            return refusal

    def count_calls(self, number: int) -> None:
        with self._lock:
            for budget in self._lineage:
                budget.calls += number

    def update(self, total: Spend) -> None:
        """Replace what this job itself has spent. An unknown cost leaves the last known one."""
        with self._lock:
            cost = self._own_cost_usd if total.cost_usd is None else total.cost_usd
            for budget in self._lineage:
                budget.cost_usd = round(budget.cost_usd + cost - self._own_cost_usd, 12)
                budget.tokens += total.tokens - self._own_tokens
                is_passed = any(spent > cap for _, spent, cap in budget._caps())
                budget._passed_at = (budget._passed_at or CLOCK.now()) if is_passed else None
            self._own_cost_usd, self._own_tokens = cost, total.tokens

    def exceeded(self, *, is_finished: bool = False) -> Failure | None:
        """A reason to stop an agent: this budget, or an ancestor, is past a cap."""
        for budget in self._lineage:
            if (passed_at := budget._passed_at) is None:
                continue
            if not budget._is_soft or (not is_finished and CLOCK.now() - passed_at >= _SOFT_CAP_GRACE_SECONDS):
                return next((budget._failure(*cap) for cap in budget._caps() if cap[1] > cap[2]), None)
        return None

    def exhausted(self) -> Failure | None:
        """A reason to start no other agent: this budget has reached a cap."""
        return next((self._failure(name, spent, cap) for name, spent, cap in self._caps() if spent >= cap), None)

    def _caps(self) -> Iterator[tuple[str, float, float]]:
        if self.max_tokens is not None:
            yield "max_tokens", self.tokens, self.max_tokens
        if self.max_cost_usd is not None:
            yield "max_cost_usd", self.cost_usd, self.max_cost_usd
        if self.max_model_calls is not None:
            yield "max_model_calls", self.calls, self.max_model_calls

    def _failure(self, name: str, spent: float, cap: float) -> Failure:
        if self._owner is None:
            used = {"max_tokens": f"used {spent} tokens", "max_model_calls": f"made {spent} model calls"}
            relation = "over" if spent > cap else "and so reached"
            return Failure("budget", f"{used.get(name, f'spent ${spent:.6g}')}, {relation} {name}={cap:.12g}")
        message = f"the {self._owner} has used {spent:.9g} of its {name}={cap:.9g}"
        return Failure("cancelled" if self._is_soft else "budget", f"{message}. It can be resumed with a larger one.")
