"""One turn from the inside: its parser, its budget, why it must stop, and its result."""

from __future__ import annotations

import time
from collections.abc import Mapping
from dataclasses import replace

from harness.budget.budget import Budget
from harness.contract.events import Event
from harness.contract.failure import Failure
from harness.contract.result import RunResult, SubprocOutcome
from harness.parsers._fields import JsonObject
from harness.runner.output import OutputProcessor
from harness.scope.planning import Plan
from harness.sessions.inbox import OVERFLOW, Inbox
from harness.sessions.result import Ending, TurnResult, TurnStatus, turn_result
from harness.sessions.supervisor import Supervisor

_STATUS_OF_TERMINATION: Mapping[str, TurnStatus] = {
    "timed-out": "timed-out",
    "signaled": "signaled",
    "launch-failed": "exited",
    "cancelled": "interrupted",
    "over-limit": "interrupted",
}


class Work:
    """`plan` is the session's, with this turn's prompt, limits and schema. Without an inbox it is the time between."""

    def __init__(self, plan: Plan, environment: Mapping[str, str], supervisor: Supervisor, inbox: Inbox | None) -> None:
        self.plan = plan
        self.inbox = inbox or Inbox(supervisor, 0)
        self.reading = OutputProcessor(
            plan, environment, Budget(plan.spec.max_cost_usd, plan.spec.max_tokens), listening=inbox is not None
        )
        self.parser = self.reading.parser
        self.ending: Ending | None = None
        """Why harness is stopping the turn."""
        self.result: TurnResult | None = None
        self._is_turn = inbox is not None
        self._supervisor = supervisor
        self._began = time.monotonic()

    @property
    def is_active(self) -> bool:
        return self._is_turn and self.ending is None and self.result is None

    def feed(self, record: JsonObject) -> None:
        parser = self.parser
        parser.record, before = record, len(parser.events or ())
        self.reading.guard(parser.on_record, record)
        if len(parser.events or ()) == before:
            parser.passed_over()
        parser.record = None
        self.flush()

    def flush(self) -> None:
        """Pass on what the parser has been told, and hold the turn to its budget."""
        for event in self.reading.take_events():
            self._put(event)
        if reason_to_stop := self.reading.reason_to_stop():
            self.stop(Ending("interrupted" if reason_to_stop.kind == "budget" else "agent-error", reason_to_stop))
        self._supervisor.notify()

    def emit(self, event: Event) -> int:
        self.flush()
        return self._put(event)

    def stop(self, ending: Ending) -> None:
        """Have the turn interrupted. The first reason is the one reported."""
        if self.is_active:
            self.ending = ending
            self._supervisor.notify()

    def time_out(self) -> None:
        why, cause = f"the turn took more than {self.plan.spec.timeout_seconds:g} s", self.parser.retrying
        if cause and cause.kind in ("auth", "rate-limit", "provider"):
            self.stop(Ending("timed-out", replace(cause, message=f"{why}, still retrying: {cause.message}")))
        self.stop(Ending("timed-out", Failure("timeout", why)))

    def conclude(self, run: RunResult | None, session_id: str | None) -> None:
        """`run` is given where the turn was a whole run. If not, the parser has all that there is to know."""
        self.reading.guard(self.parser.follow)
        self.flush()
        if run is None:
            seconds = round(time.monotonic() - self._began, 6)
            run = self.reading.result(SubprocOutcome(exit_code=0, duration_seconds=seconds), None)
        status = _STATUS_OF_TERMINATION.get(run.termination, "completed" if run.ok else "agent-error")
        if self.ending is not None:
            usage = replace(run.usage, partial=bool(run.usage.by_model))
            status, run = self.ending.status, replace(run, failure=self.ending.failure, data=None, usage=usage)
        self.result = turn_result(replace(run, session_id=session_id), status)
        self.inbox.complete(Event("finished", raw=run.raw, text=run.text, failure=run.failure))
        self._supervisor.notify()

    def _put(self, event: Event) -> int:
        place = self.inbox.put(event)
        if self.inbox.has_overflowed and not self.inbox.is_unread:
            self.stop(Ending("protocol-error", OVERFLOW))
        return place
