"""A session for scripts: the same calls, without `await`."""

from __future__ import annotations

import functools
from collections.abc import Awaitable, Callable, Iterator
from contextlib import ExitStack
from typing import Concatenate, ParamSpec, Self, TypeVar, Unpack

from anyio.from_thread import BlockingPortal, start_blocking_portal

from harness.contract.events import Event
from harness.sessions.reference import SessionReference
from harness.sessions.result import TurnResult
from harness.sessions.session import Session, TurnLimits, open_session
from harness.sessions.spec import SessionSpec
from harness.sessions.turn import Turn

P = ParamSpec("P")
T = TypeVar("T")


def _blocking(method: Callable[Concatenate[Session, P], Awaitable[T]]) -> Callable[Concatenate[BlockingSession, P], T]:
    @functools.wraps(method)
    def call(self: BlockingSession, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self._wait(lambda: method(self._session, *args, **kwargs))

    return call


class BlockingSession:
    """Opens `spec` in an event loop on a thread of its own, where callbacks run too. Any thread may call it."""

    def __init__(self, spec: SessionSpec) -> None:
        with ExitStack() as resources:
            self._portal: BlockingPortal | None = resources.enter_context(start_blocking_portal())
            self._session = self._wait(lambda: open_session(spec))
            self._resources = resources.pop_all()
        self.capabilities = self._session.capabilities

    @property
    def reference(self) -> SessionReference:
        return self._session.reference

    run = _blocking(Session.run)
    interrupt = _blocking(Session.interrupt)
    respond_approval = _blocking(Session.respond_approval)
    compact = _blocking(Session.compact)
    list_sessions = _blocking(Session.list_sessions)
    history = _blocking(Session.history)
    rename = _blocking(Session.rename)
    tag = _blocking(Session.tag)
    list_models = _blocking(Session.list_models)
    set_goal = _blocking(Session.set_goal)
    get_goal = _blocking(Session.get_goal)
    clear_goal = _blocking(Session.clear_goal)
    login = _blocking(Session.login)
    wait_for_login = _blocking(Session.wait_for_login)
    request = _blocking(Session.request)

    def start_turn(self, prompt: str, **limits: Unpack[TurnLimits]) -> BlockingTurn:
        return self._start(lambda: self._session.start_turn(prompt, **limits))

    def pursue_goal(self, **limits: Unpack[TurnLimits]) -> BlockingTurn:
        return self._start(lambda: self._session.pursue_goal(**limits))

    def fork(self) -> BlockingSession:
        return BlockingSession(self._session._spec_of_fork())

    def close(self) -> None:
        with self._resources:
            self._wait(self._session.close)
            self._portal = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def _start(self, start: Callable[[], Turn]) -> BlockingTurn:
        async def in_loop() -> Turn:
            return start()

        return BlockingTurn(self._wait(in_loop), self._wait)

    def _wait(self, work: Callable[[], Awaitable[T]]) -> T:
        async def as_coroutine() -> T:
            return await work()

        if self._portal is None:  # A closed session waits for nothing, so any loop will do.
            with start_blocking_portal() as portal:
                return portal.call(as_coroutine)
        future = self._portal.start_task_soon(as_coroutine)
        try:
            return future.result()
        finally:
            future.cancel()  # After Ctrl-C.


class BlockingTurn:
    def __init__(self, turn: Turn, wait: Callable[[Callable[[], Awaitable[T]]], T]) -> None:
        self._turn, self._wait = turn, wait

    @property
    def events(self) -> Iterator[Event]:
        reader = self._turn.events
        while (event := self._wait(lambda: anext(reader, None))) is not None:
            yield event

    @property
    def result(self) -> TurnResult:
        """Waits for the turn to end."""
        return self._wait(lambda: self._turn.result)
