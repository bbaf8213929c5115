"""A run from start to end, written once as steps, and the blocking and async calls that drive them."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from harness.budget.pricing import load_price_list
from harness.contract.events import Event
from harness.contract.result import RunResult
from harness.contract.spec import EventCallback, RunSpec
from harness.process.owned import OwnedProcess
from harness.process.steps import Offload, Steps, drive
from harness.process.subprocesses import refuse_async_callback
from harness.runner.database_lock import DatabaseInitLock
from harness.runner.output import OutputProcessor, finished_event
from harness.scope.launching import make_launch
from harness.scope.planning import Plan, make_plan

if TYPE_CHECKING:
    from harness.records.writing import RecordWriter

_FOLLOW_SECONDS = 0.1


def run(spec: RunSpec) -> RunResult:
    """Run an agent to its end.

    Raises `HarnessError` if the spec cannot be honoured, before anything is touched. Whatever happens from launch
    on is a result. When this returns or raises, or this process dies, nothing that the run started is alive and
    the workdir's instruction files are the user's own again.
    """
    plan = make_plan(spec)
    refuse_async_callback("on_output", spec.on_output, "run_async")
    refuse_async_callback("on_event", spec.on_event, "run_async")
    return drive(Run(plan).steps())


async def run_async(spec: RunSpec) -> RunResult:
    """`run` for asyncio and trio. Async callbacks are awaited. Cancellation ends the tree before it propagates."""
    from harness.process.steps_async import drive_async

    return await drive_async(Run(make_plan(spec)).steps())


class Run:
    def __init__(
        self, plan: Plan, listeners: Sequence[EventCallback] = (), *, sink: Callable[[Event], None] | None = None
    ) -> None:
        """`sink` must not fail. Unlike the listeners, it gets every Event, also after a callback has failed."""
        self._plan = plan
        self._launch = launch = make_launch(plan)
        self._is_recorded = plan.spec.record not in (None, False)
        self._writer: RecordWriter | None = None
        self._listeners = [listener for listener in (plan.spec.on_event, *listeners) if listener is not None]
        self._sink = sink
        is_heard = bool(self._listeners) or sink is not None or self._is_recorded
        self._reading = OutputProcessor(plan, launch.env, listening=is_heard)
        self._reading.check_budget_can_hold()
        self._has_objected = False
        self._database_lock = DatabaseInitLock()
        self.process = OwnedProcess(launch)

    def steps(self) -> Steps[RunResult]:
        if not self._is_recorded:
            return self._steps(None)
        from harness.runner.recording import recorded

        return recorded(self._plan, self._launch, self._steps)

    def _steps(self, writer: RecordWriter | None) -> Steps[RunResult]:
        process, reading, self._writer = self.process, self._reading, writer
        try:
            yield from self._start()
            if process.link.has_started:
                yield from self._load_prices()
                while process.is_running:
                    yield from self._read()
                reading.close(process.outcome().exit_code)
                yield from self._deliver_events()
        finally:
            self._database_lock.leave()
            yield from process.close()
        return (yield from self._conclude())

    def _start(self) -> Steps[None]:
        reading = self._reading
        if database := reading.parser.shared_database():
            yield from self._database_lock.enter(database, self._plan.spec.cancel, self._plan.spec.timeout_seconds)
        reading.guard(reading.parser.before_launch)
        if reason_to_stop := reading.reason_to_stop():
            self.process.stop("cancelled", reason_to_stop.message)
        yield from self.process.start()

    def _load_prices(self) -> Steps[None]:
        if self._plan.capabilities.features["cost"] == "emulated" and "genai_prices.data" not in sys.modules:
            yield Offload(load_price_list)

    def _read(self) -> Steps[None]:
        process, reading = self.process, self._reading
        for stream, chunk in (yield from process.read(_FOLLOW_SECONDS if reading.has_budget else None)):
            if self._writer:
                self._writer.output(stream, chunk)
            reading.feed(stream, chunk)
        if reading.has_budget:
            reading.guard(reading.parser.follow)
        if not self._has_objected and (reason_to_stop := reading.reason_to_stop()):
            self._has_objected = True
            process.stop("over-limit" if reason_to_stop.kind == "budget" else "cancelled", reason_to_stop.message)
        if reading.parser.session_id:
            self._database_lock.leave()
        process.set_finished(reading.parser.completed)
        yield from self._deliver_events()

    def _deliver_events(self) -> Steps[None]:
        for event in self._reading.take_events():
            if self._writer:
                self._writer.event(event)
            for listener in self._listeners:
                yield from self.process.call_back(listener, event)
            if self._sink is not None:
                self._sink(event)

    def _conclude(self) -> Steps[RunResult]:
        process = self.process
        result = self._reading.result(process.outcome(), process.stop_explanation)
        for listener in self._listeners:
            yield from process.call_back(listener, finished_event(result))
        if process.callback_error != result.callback_error:
            result = self._reading.result(process.outcome(), process.stop_explanation)
        if self._sink is not None:
            self._sink(finished_event(result))
        return result
