"""Everything that a run does with its output: parse it, hold it to its budget, and make the result."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from harness.budget.budget import Budget
from harness.budget.pricing import Bill, has_price, make_bill
from harness.contract.checks import invalid
from harness.contract.events import Event
from harness.contract.failure import Failure
from harness.contract.result import RunResult, SubprocOutcome
from harness.contract.usage import Spend, Usage
from harness.parsers import ParseContext
from harness.parsers._reader import OutputReader
from harness.runner.raw_keys import with_harness_cli_keys
from harness.runner.verdict import judge
from harness.scope.planning import REHEARSAL_VARIABLE, Plan, requested_model
from harness.scope.schema import InvalidAnswer


def check_budget_can_hold(plan: Plan, budget: Budget) -> None:
    """Refuse a cap in dollars where it is known beforehand that there will be no cost to compare with it."""
    capabilities, model = plan.capabilities, requested_model(plan.spec)
    if not budget.caps_cost or capabilities.features["cost"] == "native":
        return
    if not capabilities.supports("tokens") and not capabilities.supports("cost"):
        invalid("max_cost_usd", f"cannot be held, because {plan.spec.harness} does not say what it spends")
    if model is not None and not has_price(model, plan.spec.prices):
        invalid("max_cost_usd", f"cannot be held, because no price is known for {model}. Give one in `prices`.")


class OutputProcessor(OutputReader):
    """It waits for nothing, so blocking runs, async runs and `parse_output` share it."""

    def __init__(self, plan: Plan, environment: Mapping[str, str], budget: Budget, *, listening: bool) -> None:
        super().__init__(plan.parser(ParseContext(plan.spec, plan.command, environment)), listening=listening)
        self._plan, self._spec, self._budget = plan, plan.spec, budget
        self._reason_to_stop: Failure | None = None
        self._bill = Bill(Spend(), {}, None, ())
        self._billed: object = None

    def charge(self) -> Bill:
        """Price what has been counted, and charge it to the budget. This is the only place where usage is priced."""
        meter, model = self.parser.meter, self.parser.model or requested_model(self._spec)
        if self._billed != (meter.revision, model):
            self._billed, self._bill = (meter.revision, model), make_bill(meter.charges(), model, self._spec.prices)
            self._budget.update(self._bill.total)
        return self._bill

    def reason_to_stop(self, *, has_ended: bool = False) -> Failure | None:
        """Why the run must not go on, going by its output so far and by its budget. The first reason stays."""
        fatal = self.parser.failure if self.parser.fatal else None
        self._reason_to_stop = self._reason_to_stop or fatal or self._wrong_session() or self._overspending(has_ended)
        return self._reason_to_stop

    def result(self, outcome: SubprocOutcome, stop_explanation: str | None) -> RunResult:
        parser, bill = self.parser, self.charge()
        failure = judge(outcome, parser, self.reason_to_stop(has_ended=True), stop_explanation, self.parse_error)
        data, failure = self._checked_answer() if failure is None else (None, failure)
        # Whatever was cut short, by us or otherwise, may have had a call in flight.
        is_partial = parser.partial or not parser.completed or outcome.termination not in ("exited", "lingered")
        process = {field.name: getattr(outcome, field.name) for field in fields(SubprocOutcome)}
        process["warnings"] = [*outcome.warnings, *parser.warnings]
        if self._budget.is_capped and parser.completed and failure is None and not bill.by_model:
            process["warnings"].append("it reported no usage, so its budget could not be checked")
        result = RunResult(
            **process,
            harness=self._spec.harness,
            run_id=self._plan.command.run_id,
            failure=failure,
            denied_tools=list(parser.denied_tools),
            parse_error=self.parse_error,
            rehearsal=REHEARSAL_VARIABLE in (self._spec.env or {}),
            text=parser.answer,
            data=data,
            session_id=parser.session_id,
            model=requested_model(self._spec) or parser.model,
            raw=parser.closing_record,
            tokens_in=bill.total.tokens_in,
            tokens_out=bill.total.tokens_out,
            usage=Usage(
                bill.total.cache_read,
                bill.total.cache_write,
                bill.total.reasoning,
                bill.by_model,
                partial=is_partial and bool(bill.by_model),
            ),
            cost_usd=bill.total.cost_usd,
            cost_source=bill.source,
        )
        return with_harness_cli_keys(result)

    def _wrong_session(self) -> Failure | None:
        wanted, seen = self._spec.resume, self.parser.session_id
        if wanted and seen and seen != wanted and self._plan.adapter.resume_keeps_id:
            return Failure("agent", f"resume: {self._spec.harness} has no session {wanted!r}, and began {seen!r}")
        return None

    def _overspending(self, has_ended: bool) -> Failure | None:
        if not self._budget.is_capped:
            return None
        unpriced = ", ".join(self.charge().unpriced)
        if exceeded := self._budget.exceeded(is_finished=has_ended or self.parser.completed):
            return exceeded
        if unpriced and self._budget.caps_cost and self._plan.capabilities.supports("budget"):
            return Failure("budget", f"max_cost_usd cannot be held: no price is known for {unpriced}; see `prices`")
        return None

    def _checked_answer(self) -> tuple[Any, Failure | None]:
        if self._plan.schema is None:
            return None, None
        try:
            return self._plan.schema.read(self.parser.data, self.parser.answer), None
        except InvalidAnswer as problem:
            return None, Failure("invalid-output", str(problem))


def finished_event(result: RunResult) -> Event:
    return Event("finished", raw=result.raw, text=result.text, failure=result.failure)
