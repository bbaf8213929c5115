"""Work that is written once and runs either blocking or in an event loop.

It is a generator that yields whatever it must wait for. A driver does the waiting, and throws back into it
whatever interrupts that, so that its `finally` clauses can go on waiting while they clear up.
"""

from __future__ import annotations

import selectors
from collections.abc import Awaitable, Callable, Coroutine, Generator
from typing import NamedTuple, TypeVar

T = TypeVar("T")


class Wait(NamedTuple):
    """Until a descriptor of `selector` is ready, or `seconds` have passed. Cancellation spares a shielded wait."""

    selector: selectors.BaseSelector
    seconds: float | None = None
    shielded: bool = False


class Await(NamedTuple):
    """What an async callback returned."""

    awaitable: Awaitable[object]


class Offload(NamedTuple):
    """Work too slow for an event loop's thread."""

    work: Callable[[], object]


Suspension = Wait | Await | Offload
Steps = Generator[Suspension, None, T]


def drive(steps: Steps[T]) -> T:
    """Do the steps in this thread."""
    interruption: BaseException | None = None
    while True:
        try:
            step = steps.send(None) if interruption is None else steps.throw(interruption)
        except StopIteration as stop:
            return stop.value  # type: ignore[no-any-return]
        try:
            interruption = None
            _perform(step)
        except BaseException as error:
            interruption = error


def _perform(step: Suspension) -> None:
    if isinstance(step, Wait):
        step.selector.select(step.seconds)
    elif isinstance(step, Offload):
        step.work()
    else:
        if isinstance(step.awaitable, Coroutine):
            step.awaitable.close()
        raise TypeError("an async callback needs the async form of this call")
