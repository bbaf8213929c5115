"""The key of a program's step is its place in the program, which does not depend on what finishes first.

`3` is the third thing that `main` does. If that is a `parallel` or a `pipeline`, `3.2.1` is the first thing that
its second branch does. `t1.1` is the first thing done in the first task that `main` started by itself.
"""

from __future__ import annotations

from collections.abc import Iterable
from contextvars import ContextVar
from dataclasses import dataclass, field
from itertools import count

import anyio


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


def is_followed(key: str, others: Iterable[str]) -> bool:
    """Whether any of `others` can have been asked for only after `key` had ended."""
    return any(_comes_after(other.split("."), key.split(".")) for other in others)


def _comes_after(other: list[str], key: list[str]) -> bool:
    is_branch = False
    for theirs, ours in zip(other, key, strict=False):
        if theirs != ours:
            return not is_branch and theirs.isdigit() and ours.isdigit() and int(theirs) > int(ours)
        is_branch = ours.isdigit() and not is_branch
    return False
