"""A session's tasks, how they wait for each other, and how they end.

A session need not be opened in an `async with`, so its tasks cannot belong to the caller's. They belong to one owner
task, which holds two task groups and is joined by `Session.close`:

    owner          opens the session, sleeps until it ends, then closes it
    └─ callbacks   the user's own code: `on_approval`, hooks
       └─ tasks    ours: reading and writing each process, running a turn, answering a request

Anything may end the session by calling `end`: the caller, a process that exits, a protocol error. The owner then
disconnects, cancels and joins `tasks`, releases what the session held, and only then cancels and joins `callbacks`. A
callback that closes its own session can therefore wait until nothing is left running.

All of these tasks run in one thread and share plain attributes. One waits with `until(condition)`, and whoever changes
what another may be waiting for calls `notify`.
"""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import partial

import anyio

from harness.contract.errors import HarnessError
from harness.contract.failure import Failure
from harness.process.clock import CLOCK
from harness.sessions.result import StopReason

Action = Callable[[], Awaitable[object]]

CLOSED = StopReason("closed", Failure("cancelled", "the session was closed"))

_SHORTEST_SLEEP_SECONDS = 0.01
_IN_CALLBACK_OF: ContextVar[Supervisor | None] = ContextVar("in_callback_of", default=None)


class SessionEnded(HarnessError):
    """The session can go no further."""

    def __init__(self, reason: StopReason) -> None:
        code = "protocol-error" if reason.status == "protocol-error" else "session-closed"
        super().__init__(code, reason.failure.message)  # type: ignore[arg-type]


class Refused(HarnessError):
    """The CLI answered a request with an error. The session is still sound."""

    def __init__(self, request: str, reason: object) -> None:
        self.reason = reason if isinstance(reason, str) and reason else "no reason was given"
        super().__init__("protocol-error", f"{request} was refused: {self.reason}")


class Supervisor:
    def __init__(self, request_timeout_seconds: float) -> None:
        self.end_reason: StopReason | None = None
        self._request_timeout_seconds = request_timeout_seconds
        self._changed: anyio.Event | None = None
        self._lifetime = anyio.CancelScope()
        self._error: Exception | None = None
        self._is_released = self._is_done = False

    def start(self, connect: Action, disconnect: Action, release: Action) -> None:
        """Start the owner task. It calls each of these once, and `release` even if the event loop is shut down."""
        if anyio.get_cancelled_exc_class() is asyncio.CancelledError:
            self._owner = asyncio.create_task(self._own(connect, disconnect, release))
            self._owner.add_done_callback(self._note_done)  # It may be cancelled before it begins.
        else:
            import trio

            trio.lowlevel.spawn_system_task(self._own, connect, disconnect, release, context=copy_context())

    async def join(self) -> None:
        """Wait for the owner task, even if this is cancelled. Raises, once, what went wrong in opening or closing."""
        is_callback, cancellation = _IN_CALLBACK_OF.get() is self, None

        def has_ended() -> bool:
            return self._is_done or (is_callback and self._is_released)

        while not has_ended():
            try:
                with anyio.CancelScope(shield=True):
                    await self.until(has_ended, outlasts_session=True)
            except asyncio.CancelledError as cancelled:  # No shield holds against `Task.cancel`.
                cancellation = cancelled
        error, self._error = cancellation or self._error, None
        if error:
            raise error

    def spawn(self, action: Action, *, is_callback: bool = False) -> anyio.CancelScope:
        """Do `action` in a task of the session. An exception in it ends the session."""
        scope = anyio.CancelScope()

        async def task() -> None:
            _IN_CALLBACK_OF.set(self if is_callback else None)
            try:
                with scope:
                    await action()
            except Exception as error:
                self.protocol_error(str(error) if isinstance(error, HarnessError) else repr(error))
            finally:
                self.notify()

        (self._callbacks if is_callback else self._tasks).start_soon(task)
        return scope

    def end(self, reason: StopReason) -> None:
        """End the session. The first reason is the one reported."""
        self.end_reason = self.end_reason or reason
        self._lifetime.cancel()
        self.notify()

    def protocol_error(self, message: str) -> None:
        self.end(StopReason("protocol-error", Failure("agent", message)))

    def check(self) -> None:
        if self.end_reason is not None:
            raise SessionEnded(self.end_reason)

    def notify(self) -> None:
        if self._changed is not None:
            self._changed.set()
            self._changed = None

    async def until(self, condition: Callable[[], object], *, outlasts_session: bool = False) -> None:
        """Wait for `condition` to hold. Raises `SessionEnded` if the session ends first, unless it outlasts that."""
        while not condition():
            if not outlasts_session:
                self.check()
            self._changed = self._changed or anyio.Event()
            await self._changed.wait()

    @contextmanager
    def move_on_after(self, seconds: float | None) -> Iterator[anyio.CancelScope]:
        """Like anyio's, except that until the session ends, time in which the job is suspended does not count."""

        async def expire(at: float) -> None:
            while (left := at - CLOCK.now()) > 0:
                await anyio.sleep(max(left, _SHORTEST_SLEEP_SECONDS))
            scope.cancel()

        timer = self.spawn(partial(expire, CLOCK.now() + seconds)) if seconds and not self.end_reason else None
        try:
            with anyio.move_on_after(None if timer else seconds) as scope:
                yield scope
        finally:
            if timer:
                timer.cancel()

    @contextmanager
    def deadline(self, what: str, *, bounded: bool = True) -> Iterator[None]:
        """A CLI that stays silent for longer than a request may take ends the session."""
        with self.move_on_after(self._request_timeout_seconds if bounded else None) as scope:
            yield
        if scope.cancelled_caught:
            self.protocol_error(f"no answer to {what} within {self._request_timeout_seconds:g} s")
            self.check()

    async def _own(self, connect: Action, disconnect: Action, release: Action) -> None:
        async with anyio.create_task_group() as self._callbacks:
            try:
                async with anyio.create_task_group() as self._tasks:
                    with self._lifetime:
                        await self._keeping_error(connect)
                        await anyio.sleep_forever()  # asyncio holds tasks weakly, but it holds this timer.
                    await self._keeping_error(disconnect)
                    self._tasks.cancel_scope.cancel()
            finally:
                self.end(CLOSED)
                with anyio.CancelScope(shield=True):
                    await self._keeping_error(release)
                self._is_released = True
                self.notify()
                self._callbacks.cancel_scope.cancel()
        self._note_done()

    async def _keeping_error(self, action: Action) -> None:
        try:
            await action()
        except Exception as error:
            self._error = self._error or error
            self.end(CLOSED)

    def _note_done(self, *_: object) -> None:
        self._is_done = True
        self.notify()
