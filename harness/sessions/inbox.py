"""A turn's Events on their way to the caller, and whether anyone is there to read them."""

from __future__ import annotations

import weakref
from collections import deque

import anyio

from harness.contract.errors import HarnessError
from harness.contract.events import Event
from harness.contract.failure import Failure
from harness.sessions.supervisor import Supervisor

OVERFLOW = Failure("limit", "more than max_buffered_events were waiting. Read `turn.events`, or await `turn.result`.")


class Inbox:
    def __init__(self, supervisor: Supervisor, limit: int) -> None:
        self.has_overflowed = False
        self._supervisor, self._limit = supervisor, limit
        self._events: deque[Event] = deque()
        self._received = self._taken = self._passed = 0
        self._is_complete = self._is_result_awaited = False
        # Held weakly, because nothing else tells that a loop was left by `break`.
        self._tasks_of_readers: weakref.WeakKeyDictionary[EventReader, int] = weakref.WeakKeyDictionary()

    @property
    def is_unread(self) -> bool:
        """The caller waits for the result alone."""
        return self._is_result_awaited and not self._tasks_of_readers

    def put(self, event: Event) -> int:
        """Returns the event's place, for `is_passed`. After an overflow nothing is kept, so that there is no gap."""
        self.has_overflowed |= len(self._events) >= self._limit
        if not self.has_overflowed:
            self._events.append(event)
        self._received += 1
        self._supervisor.notify()
        return self._received

    def complete(self, last: Event) -> None:
        self._events.append(last)
        self._is_complete = True

    def is_passed(self, place: int) -> bool:
        """Whether the caller has had its chance to act on that event."""
        return self.is_unread or self.has_overflowed or self._passed >= place

    def note_result_awaited(self) -> None:
        """A task that waits for the result has stopped reading."""
        self._is_result_awaited, waiting = True, anyio.get_current_task().id
        for reader in [reader for reader, task in self._tasks_of_readers.items() if task == waiting]:
            del self._tasks_of_readers[reader]
        self._supervisor.notify()

    def new_reader(self) -> EventReader:
        reader = EventReader(self)
        weakref.finalize(reader, self._supervisor.notify).atexit = False
        return reader

    def note_reading(self, reader: EventReader) -> None:
        self._tasks_of_readers[reader] = anyio.get_current_task().id

    def note_not_reading(self, reader: EventReader) -> None:
        self._tasks_of_readers.pop(reader, None)
        self._supervisor.notify()

    async def take(self) -> Event:
        self._passed = self._taken
        self._supervisor.notify()
        await self._supervisor.until(lambda: self._events or self._is_complete, despite_fault=True)
        if not self._events:
            raise StopAsyncIteration
        if self.has_overflowed and self._events[0].kind == "finished" and self._events[0].failure != OVERFLOW:
            raise HarnessError("protocol-error", f"all but the first {self._limit} events were dropped unread")
        self._taken += 1
        return self._events.popleft()


class EventReader:
    """An async iterator. Each Event goes to one reader, once."""

    def __init__(self, inbox: Inbox) -> None:
        self._inbox = inbox

    def __aiter__(self) -> EventReader:
        return self

    async def __anext__(self) -> Event:
        self._inbox.note_reading(self)
        try:
            return await self._inbox.take()
        except anyio.get_cancelled_exc_class():  # A cancelled task's traceback may keep this reader alive.
            self._inbox.note_not_reading(self)
            raise
