"""Work that is written once and runs either blocking or in an event loop.

`Steps[T]` is a generator that never waits itself. It yields what it must wait for (`Wait`, `Await` or `Offload`) and
finally returns a `T`. Steps call steps with `yield from`. A driver does the waiting and then resumes the generator:
`drive` blocks this thread, and `steps_async.drive_async` awaits in asyncio or trio.

Whatever interrupts a wait, be it KeyboardInterrupt, a task's cancellation or an error from offloaded work, is thrown
into the generator at its `yield`. The driver then carries on as before, so a `finally` clause can yield more waits
while it cleans up. It must make them `shielded`, or a cancelled task would interrupt each of them again. The
interruption reaches the driver's caller only when the generator lets it out.

A `Wait` may end early, so steps always check their condition in a loop.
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
    """Do the steps in this thread. KeyboardInterrupt is thrown into them, and propagates once they have cleaned up."""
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
