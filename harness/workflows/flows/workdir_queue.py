"""Taking turns in a workdir, by the rule of its lease: many that project no file, or one that does."""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

import anyio


@dataclass(eq=False)
class _Turn:
    is_alone: bool
    has_come: anyio.Event = field(default_factory=anyio.Event)


class WorkdirQueue:
    """First come, first served, and at most `limit` at a time."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._queue: list[_Turn] = []

    @asynccontextmanager
    async def take(self, *, alone: bool) -> AsyncIterator[None]:
        self._queue.append(turn := _Turn(alone))
        try:
            self._admit()
            await turn.has_come.wait()
            yield
        finally:
            self._queue.remove(turn)
            self._admit()

    def _admit(self) -> None:
        for position, turn in enumerate(self._queue[: self._limit]):
            if position and (turn.is_alone or self._queue[0].is_alone):
                return
            turn.has_come.set()
