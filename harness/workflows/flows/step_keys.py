"""The key of a program's step is its place in the program, which does not depend on what finishes first.

`3` is the third thing that `main` does. If that is a `parallel` or a `pipeline`, `3.2.1` is the first thing that
its second branch does. `t1.1` is the first thing done in the first task that `main` started by itself.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from itertools import count

import anyio

from harness.workflows.engine.history import Operation


@dataclass
class Place:
    prefix: str
    phase: str | None
    task: object = field(default_factory=lambda: anyio.get_current_task().coro)
    _steps: count[int] = field(default_factory=lambda: count(1))
    _tasks: count[int] = field(default_factory=lambda: count(1))

    def next_key(self) -> str:
        return f"{self.prefix}{next(self._steps)}"

    def for_new_task(self) -> Place:
        return Place(f"{self.prefix}t{next(self._tasks)}.", self.phase)


_CURRENT: ContextVar[Place] = ContextVar("place")


def enter(prefix: str, phase: str | None) -> None:
    """Begin a sequence of steps in the current task."""
    _CURRENT.set(Place(prefix, phase))


def here() -> Place:
    if (place := _CURRENT.get()).task is not anyio.get_current_task().coro:
        _CURRENT.set(place := place.for_new_task())
    return place


def followers(earlier: Operation, others: Iterable[Operation]) -> Iterator[Operation]:
    """Those that the program asked for only once `earlier` had ended."""
    return (other for other in others if _comes_after(other, earlier))


def _comes_after(other: Operation, earlier: Operation) -> bool:
    is_branch = False
    for theirs, ours in zip(other.key.split("."), earlier.key.split("."), strict=False):
        if theirs == ours:
            is_branch = ours.isdigit() and not is_branch
        elif is_branch or not theirs.isdigit():
            return False
        else:  # No key tells when a program has waited for a task of its own.
            return int(theirs) > int(ours) if ours.isdigit() else other.requested_at > earlier.ended_at
    return False
