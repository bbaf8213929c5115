"""A run of a CLI's terminal interface. It prints only a screen, so its exit and its log are all that is known."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from harness.contract.errors import HarnessError
from harness.contract.result import RunResult
from harness.contract.spec import RunSpec
from harness.hosts.session_log import LoggedSession
from harness.process.owned import OwnedProcess
from harness.process.steps import Steps, drive
from harness.runner.output import OutputProcessor
from harness.scope.launching import make_launch
from harness.scope.planning import make_plan

if TYPE_CHECKING:
    from harness.records.writing import RecordWriter


class InteractiveRun:
    def __init__(self, spec: RunSpec, *, terminal: str | None = None, stdin_fd: int | None = None) -> None:
        """On the device `terminal`, or else in the foreground of the caller's own, with `stdin_fd` as its keyboard."""
        self.plan = plan = make_plan(spec, "terminal")
        for option in ("inactivity_timeout_seconds", "on_output", "on_event"):
            if getattr(spec, option) is not None:
                raise HarnessError("unsupported-capability", f"{option}: only a headless run's output is read")
        self._is_recorded = spec.record not in (None, False)
        log = plan.adapter.session_log
        self._session = LoggedSession(plan, log) if log and self._is_recorded else None
        launch = replace(make_launch(plan), terminal=terminal, in_foreground=terminal is None, stdin_fd=stdin_fd)
        self._launch = self._session.identified(launch) if self._session else launch
        self.process = OwnedProcess(self._launch)

    def run(self, on_start: Callable[[], object] = lambda: None) -> RunResult:
        if not self._is_recorded:
            return drive(self._steps(None, on_start))
        from harness.runner.recording import recorded

        return drive(recorded(self.plan, self._launch, lambda writer: self._steps(writer, on_start)))

    def _steps(self, writer: RecordWriter | None, on_start: Callable[[], object]) -> Steps[RunResult]:
        process, reading = self.process, OutputProcessor(self.plan, self._launch.env, listening=writer is not None)
        if self._session:
            reading.guard(reading.parser.before_launch)
        try:
            yield from process.start()
            if process.link.has_started:
                on_start()
            while process.is_running:
                yield from process.read()
            if self._session and process.link.has_started:
                reading.guard(self._session.read_into, reading)
        finally:
            yield from process.close()
        if writer:
            for event in reading.take_events():
                writer.event(event)
        reading.parser.completed = True  # A session has no closing record. How it exited is the verdict.
        return reading.result(process.outcome(), process.stop_explanation)
