"""A session's background tasks, the one way in which they wait for each other, and the fault that ends them all."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import anyio

from harness.contract.errors import HarnessError
from harness.contract.failure import Failure
from harness.sessions.result import Ending

# asyncio holds its tasks weakly.
_RUNNING: set[asyncio.Task[None]] = set()
_CURRENT_SCOPE: ContextVar[anyio.CancelScope] = ContextVar("scope")


class Broken(HarnessError):
    """The session can go no further."""

    def __init__(self, ending: Ending) -> None:
        code = "protocol-error" if ending.status == "protocol-error" else "session-closed"
        super().__init__(code, ending.failure.message)  # type: ignore[arg-type]


class Refused(HarnessError):
    """The CLI answered a request with an error. The session is still sound."""

    def __init__(self, request: str, reason: str) -> None:
        super().__init__("protocol-error", f"{request} was refused: {reason}")
        self.reason = reason


class Supervisor:
    """Whoever changes what another may be waiting for calls `notify`."""

    def __init__(self, request_timeout_seconds: float) -> None:
        self.fault: Ending | None = None
        self._request_timeout_seconds = request_timeout_seconds
        self._changed: anyio.Event | None = None
        self._scopes: set[anyio.CancelScope] = set()

    def notify(self) -> None:
        if self._changed is not None:
            self._changed.set()
            self._changed = None

    async def until(self, condition: Callable[[], object], *, despite_fault: bool = False) -> None:
        """Wait for `condition` to hold. Raises `Broken` if the session ends first."""
        while not condition():
            if not despite_fault:
                self.check()
            self._changed = self._changed or anyio.Event()
            await self._changed.wait()

    def check(self) -> None:
        if self.fault is not None:
            raise Broken(self.fault)

    def break_off(self, ending: Ending) -> None:
        """End the session. The first reason is the one reported."""
        self.fault = self.fault or ending
        self.notify()

    def protocol_error(self, message: str) -> None:
        self.break_off(Ending("protocol-error", Failure("agent", message)))

    @contextmanager
    def deadline(self, what: str) -> Iterator[None]:
        """A CLI that stays silent for longer than a request may take ends the session."""
        with anyio.move_on_after(self._request_timeout_seconds) as scope:
            yield
        if scope.cancelled_caught:
            self.protocol_error(f"no answer to {what} within {self._request_timeout_seconds:g} s")
            self.check()

    def spawn(self, work: Callable[[], Awaitable[object]]) -> anyio.CancelScope:
        """Do `work` in the background, until it ends or the session is closed. An exception ends the session."""
        scope = anyio.CancelScope()
        self._scopes.add(scope)

        async def supervised() -> None:
            _CURRENT_SCOPE.set(scope)
            try:
                with scope:
                    await work()
            except Exception as error:
                self.protocol_error(str(error) if isinstance(error, HarnessError) else repr(error))
            finally:
                self._scopes.discard(scope)
                self.notify()

        detach(supervised)
        return scope

    def release_caller(self) -> None:
        """If the caller is background work, such as a callback, `cancel_all` leaves it to end by itself."""
        self._scopes -= {_CURRENT_SCOPE.get(None)}
        self.notify()

    async def cancel_all(self) -> None:
        for scope in self._scopes:
            scope.cancel()
        await self.until(lambda: not self._scopes, despite_fault=True)


def detach(work: Callable[[], Awaitable[None]]) -> None:
    """Start a task that belongs to no block, since a session need not be opened in one."""
    if anyio.get_cancelled_exc_class() is not asyncio.CancelledError:
        import trio

        trio.lowlevel.spawn_system_task(work)
        return
    task = asyncio.ensure_future(work())
    _RUNNING.add(task)
    task.add_done_callback(_RUNNING.discard)
