"""A turn's Events on their way to the caller, and whether anyone is still reading them.

A request for approval stays open while a reader may yet answer it. Python does not tell an iterator that its loop was
left by `break`, so a reader is the task or thread that iterates, and it has stopped once it
- asks for the turn's result,
- is cancelled while it waits for an Event,
- has ended, or
- has left an Event waiting for `ABSENCE_SECONDS`, and is not deciding on a request.
It starts again with its next iteration.
"""

from __future__ import annotations

from collections import deque
from threading import Thread

import anyio

from harness.contract.errors import HarnessError
from harness.contract.events import Event
from harness.contract.failure import Failure
from harness.process.clock import CLOCK
from harness.sessions.supervisor import Supervisor

OVERFLOW = Failure("limit", "more than max_buffered_events were waiting. Read `turn.events`, or await `turn.result`.")
ABSENCE_SECONDS = 30

Reader = object
"""A thread, or the coroutine of a task, which asyncio and trio both have."""


class EventBuffer:
    def __init__(self, supervisor: Supervisor, limit: int) -> None:
        self.has_overflowed = self.is_result_awaited = False
        self.readers: set[Reader] = set()
        self.request_in_hand: str | None = None
        """The id of the request, if the Event that was taken last is one."""
        self.last_read_at = CLOCK.now()
        self._supervisor, self._limit = supervisor, limit
        self._events: deque[Event] = deque()
        self._received = self._taken = self._passed = 0
        self._is_complete = False

    @property
    def is_unread(self) -> bool:
        """The caller waits for the result alone."""
        is_absent = bool(self._events) and CLOCK.now() - self.last_read_at > ABSENCE_SECONDS
        return self.is_result_awaited and (is_absent or not any(map(_is_alive, self.readers)))

    def put(self, event: Event) -> int:
        """Returns the event's position, for `is_passed`. After an overflow nothing is kept, so there is no gap."""
        self.has_overflowed |= len(self._events) >= self._limit
        if not self._events:
            self.last_read_at = CLOCK.now()
        if not self.has_overflowed:
            self._events.append(event)
        self._received += 1
        self._supervisor.notify()
        return self._received

    def complete(self, last: Event) -> None:
        self._events.append(last)
        self._is_complete = True

    def is_passed(self, position: int) -> bool:
        """Whether the caller has had its chance to act on that event."""
        return self.is_unread or self.has_overflowed or self._passed >= position

    async def take(self, reader: Reader) -> Event:
        """The next Event, which no other reader gets. Raises `StopAsyncIteration` after the last."""
        self.readers.add(reader)
        self._passed = self._taken
        self._supervisor.notify()
        try:
            await self._supervisor.until(lambda: self._events or self._is_complete, outlasts_session=True)
        except anyio.get_cancelled_exc_class():
            self.readers.discard(reader)
            raise
        if not self._events:
            raise StopAsyncIteration
        if self.has_overflowed and self._events[0].kind == "finished" and self._events[0].failure != OVERFLOW:
            raise HarnessError("protocol-error", f"all but the first {self._limit} events were dropped unread")
        self._taken += 1
        self.last_read_at, self.request_in_hand = CLOCK.now(), self._events[0].request_id
        return self._events.popleft()


def _is_alive(reader: Reader) -> bool:
    return reader.is_alive() if isinstance(reader, Thread) else getattr(reader, "cr_frame", True) is not None
