"""A turn as the caller holds it, and the task that runs it. `turn_state.py` describes its states."""

from __future__ import annotations

from collections.abc import AsyncIterator, Awaitable, Callable, Generator
from contextlib import suppress
from typing import Any

import anyio
import anyio.lowlevel

from harness.contract.events import Event
from harness.contract.result import RunResult
from harness.parsers import classify
from harness.runner.running import FOLLOW_SECONDS
from harness.sessions.backend import Backend
from harness.sessions.result import TurnResult
from harness.sessions.supervisor import Refused, SessionEnded
from harness.sessions.turn_state import TurnState

TurnAction = Callable[[], Awaitable[RunResult | None]]


class Turn:
    """One prompt and the agent's work on it. It goes on whether you read `events`, await `result`, both or neither."""

    def __init__(self, state: TurnState) -> None:
        self._state = state
        self.id = state.id
        """harness's own name for it, which its result has as `turn_id`."""

    @property
    def events(self) -> AsyncIterator[Event]:
        """The Events not yet read. The last is `finished`. Leaving the loop, or cancelling it, does not end the turn.

        If more than `max_buffered_events` came while only the result was awaited, this raises `protocol-error` after
        those that were kept.
        """
        return _Events(self._state)

    @property
    def result(self) -> Awaitable[TurnResult]:
        """May be awaited any number of times. Whatever goes wrong in the turn is in its result, and is not raised.

        Cancelling the wait does not end the turn. A task that asks for this has stopped reading `events`, so requests
        for approval no longer wait for it.
        """
        with suppress(RuntimeError):  # Outside the event loop, nobody is reading.
            self._state.buffer.readers.discard(anyio.get_current_task().coro)
        return _Result(self._state)


class _Events:
    def __init__(self, state: TurnState) -> None:
        self._state = state

    def __aiter__(self) -> _Events:
        return self

    def __anext__(self) -> Awaitable[Event]:
        """The reader is the task that calls this, even if `asyncio.wait_for` has another do the waiting."""
        return self._state.buffer.take(anyio.get_current_task().coro)


class _Result:
    def __init__(self, state: TurnState) -> None:
        self._state = state

    def __await__(self) -> Generator[Any, None, TurnResult]:
        return self._state.wait_for_result(anyio.get_current_task().coro).__await__()


class TurnRunner:
    """Has the backend do its current turn, and interrupts it when the turn must stop."""

    def __init__(self, backend: Backend, action: TurnAction) -> None:
        self._backend, self._action = backend, action
        self._supervisor, self._turn = backend.supervisor, backend.turn
        self._has_begun = self._is_over = False
        self._run: RunResult | None = None

    async def run(self) -> None:
        """If the session ends meanwhile, it is the session that finishes the turn, once its processes are gone."""
        with suppress(SessionEnded):
            self._supervisor.spawn(self._act)
            await self._wait()
            if self._turn.stop_reason and not self._is_over:
                await self._interrupt()
            self._backend.finish_turn(self._run)

    async def _act(self) -> None:
        try:
            await self._backend.use_effort(self._turn.plan.spec.effort)
            if self._turn.is_active:
                self._has_begun = True
                self._run = await self._action()
        except Refused as refusal:
            self._turn.parser.failed(classify(refusal.reason))
            self._turn.parser.finished()
        except SessionEnded:
            return
        self._is_over = True

    async def _wait(self) -> None:
        seconds = None if self._backend.turn_is_a_run else self._turn.plan.spec.timeout_seconds
        with self._supervisor.move_on_after(seconds) as timer:
            while not (self._is_over or self._turn.stop_reason):
                with anyio.move_on_after(FOLLOW_SECONDS if self._turn.output.metering else None):
                    await self._supervisor.until(lambda: self._is_over or self._turn.stop_reason)
                self._turn.flush()  # The gateway may have news while the CLI is silent.
        if timer.cancelled_caught:
            self._turn.time_out()

    async def _interrupt(self) -> None:
        with self._supervisor.deadline("an interrupt"):
            await anyio.lowlevel.checkpoint()  # Open requests are rejected first, since a CLI may be stuck on one.
            if self._has_begun and not self._is_over:
                with suppress(Refused):  # The turn may have ended meanwhile. If not, the deadline tells.
                    await self._backend.interrupt()
            await self._supervisor.until(lambda: self._is_over)
