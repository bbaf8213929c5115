"""A turn as the caller holds it, and the task that sees it to its end."""

from __future__ import annotations

from collections.abc import AsyncIterator, Awaitable, Callable, Generator
from contextlib import suppress
from typing import Any

import anyio
import anyio.lowlevel

from harness.contract.events import Event
from harness.contract.result import RunResult
from harness.parsers import classify
from harness.sessions.backend import Backend
from harness.sessions.result import TurnResult
from harness.sessions.supervisor import Broken, Refused, Supervisor
from harness.sessions.work import Work

Action = Callable[[], Awaitable[RunResult | None]]


class Turn:
    """It makes progress whether the caller reads `events`, awaits `result`, or both."""

    def __init__(self, work: Work, supervisor: Supervisor) -> None:
        self._inbox = work.inbox
        self.result: Awaitable[TurnResult] = _Result(work, supervisor)
        """May be awaited any number of times. Whatever goes wrong in a turn is in its result."""

    @property
    def events(self) -> AsyncIterator[Event]:
        """The Events not yet read. The last is `finished`."""
        return self._inbox.new_reader()


class _Result:
    def __init__(self, work: Work, supervisor: Supervisor) -> None:
        self._work, self._supervisor = work, supervisor

    def __await__(self) -> Generator[Any, None, TurnResult]:
        self._work.inbox.note_result_awaited()
        yield from self._supervisor.until(lambda: self._work.result, despite_fault=True).__await__()
        assert self._work.result is not None
        return self._work.result


class Conductor:
    """Has the backend do one turn, and interrupts it when the turn must stop."""

    def __init__(self, backend: Backend, action: Action) -> None:
        self._backend, self._action = backend, action
        self._supervisor, self._work = backend.supervisor, backend.work
        self._has_begun = self._is_over = False
        self._run: RunResult | None = None

    async def conduct(self) -> None:
        """After a fault it leaves the result open, to be settled once the session's processes are gone."""
        with suppress(Broken):
            self._supervisor.spawn(self._act)
            await self._wait()
            if self._work.ending and not self._is_over:
                await self._interrupt()
            self._work.conclude(self._run, self._backend.reference.session_id)
            self._backend.work = self._backend.idle_work()

    async def _act(self) -> None:
        try:
            if self._work.is_active:
                self._has_begun = True
                self._run = await self._action()
        except Refused as refusal:
            self._work.parser.failed(classify(refusal.reason))
            self._work.parser.finished()
        except Broken:
            return
        self._is_over = True

    async def _wait(self) -> None:
        seconds = None if self._backend.keeps_time else self._work.plan.spec.timeout_seconds
        with anyio.move_on_after(seconds) as timer:
            await self._supervisor.until(lambda: self._is_over or self._work.ending)
        if timer.cancelled_caught:
            self._work.time_out()

    async def _interrupt(self) -> None:
        with self._supervisor.deadline("an interrupt"):
            await anyio.lowlevel.checkpoint()  # Open requests are rejected first, since a CLI may be stuck on one.
            if self._has_begun and not self._is_over:
                with suppress(Refused):  # The turn may have ended meanwhile. If not, the deadline tells.
                    await self._backend.interrupt()
            await self._supervisor.until(lambda: self._is_over)
