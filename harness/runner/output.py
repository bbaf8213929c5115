"""Everything that a run does with its output: parse it, hold it to its budget, and make the result."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from harness.budget.pricing import Bill, has_price, make_bill
from harness.contract.checks import invalid
from harness.contract.events import Event
from harness.contract.failure import Failure
from harness.contract.result import RunResult, SubprocOutcome
from harness.contract.usage import Usage
from harness.parsers import ParseContext
from harness.parsers._reader import OutputReader
from harness.runner.verdict import judge
from harness.scope.planning import Plan, requested_model
from harness.scope.schema import InvalidAnswer

REHEARSAL_VARIABLE = "HARNESS_REHEARSAL"


class OutputProcessor(OutputReader):
    """It waits for nothing, so blocking runs, async runs and `parse_output` share it."""

    def __init__(self, plan: Plan, environment: Mapping[str, str], *, listening: bool) -> None:
        super().__init__(plan.parser(ParseContext(plan.spec, plan.command, environment)), listening=listening)
        self.has_budget = plan.spec.max_tokens is not None or plan.spec.max_cost_usd is not None
        self._plan, self._spec = plan, plan.spec
        self._reason_to_stop: Failure | None = None
        self._revision_checked = 0

    def check_budget_can_hold(self) -> None:
        """Refuse a dollar limit for a model that is known beforehand to have no price."""
        model, spec = requested_model(self._spec), self._spec
        needs_price = spec.max_cost_usd is not None and self._plan.capabilities.features["cost"] != "native"
        if needs_price and model is not None and not has_price(model, spec.prices):
            invalid("max_cost_usd", f"no price is known for {model}. Give one in `prices`, or use max_tokens.")

    def reason_to_stop(self) -> Failure | None:
        """A reason, found in the output so far, why the run must not go on."""
        fatal = self.parser.failure if self.parser.fatal else None
        self._reason_to_stop = self._reason_to_stop or fatal or self._wrong_session() or self._overspending()
        return self._reason_to_stop

    def result(self, outcome: SubprocOutcome, stop_explanation: str | None) -> RunResult:
        parser, bill = self.parser, self._bill()
        failure = judge(outcome, parser, self.reason_to_stop(), stop_explanation, self.parse_error)
        data, failure = self._checked_answer() if failure is None else (None, failure)
        # Whatever was cut short, by us or otherwise, may have had a call in flight.
        is_partial = parser.partial or not parser.completed or outcome.termination not in ("exited", "lingered")
        process = {field.name: getattr(outcome, field.name) for field in fields(SubprocOutcome)}
        process["warnings"] = [*outcome.warnings, *parser.warnings]
        if self.has_budget and parser.completed and failure is None and not bill.by_model:
            process["warnings"].append("it reported no usage, so its budget could not be checked")
        return RunResult(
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

    def _bill(self) -> Bill:
        model = self.parser.model or requested_model(self._spec)
        return make_bill(self.parser.meter.charges(), model, self._spec.prices)

    def _wrong_session(self) -> Failure | None:
        wanted, seen = self._spec.resume, self.parser.session_id
        if wanted and seen and seen != wanted and self._plan.adapter.resume_keeps_id:
            return Failure("agent", f"resume: {self._spec.harness} has no session {wanted!r}, and began {seen!r}")
        return None

    def _overspending(self) -> Failure | None:
        spec, meter = self._spec, self.parser.meter
        if not self.has_budget or meter.revision == self._revision_checked:
            return None
        self._revision_checked = meter.revision
        if spec.max_tokens is not None and (tokens := meter.total().tokens) > spec.max_tokens:
            return Failure("budget", f"used {tokens} tokens, over max_tokens={spec.max_tokens}")
        if spec.max_cost_usd is None:
            return None
        bill = self._bill()
        if bill.unpriced:
            models = ", ".join(bill.unpriced)
            return Failure("budget", f"max_cost_usd cannot be held: no price is known for {models}; see `prices`")
        if (cost := bill.total.cost_usd or 0) > spec.max_cost_usd:
            return Failure("budget", f"spent ${cost:.6g}, over max_cost_usd={spec.max_cost_usd:g}")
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
