"""Doing steps in asyncio or trio, with no task or thread of their own."""

from __future__ import annotations

from collections.abc import Callable
from typing import Generic

import anyio
import anyio.to_thread

from harness.process.steps import Await, Offload, Steps, Suspension, T, Wait


async def drive_async(steps: Steps[T]) -> T:
    """Do the steps in this task. Cancellation is thrown into them, and propagates once they have cleaned up."""
    driver = AsyncDriver(steps)
    await driver.advance()
    return driver.result


class AsyncDriver(Generic[T]):
    """Lets a consumer do the steps a few at a time."""

    result: T

    def __init__(self, steps: Steps[T]) -> None:
        self.is_done = False
        self._steps = steps

    async def advance(self, until: Callable[[], object] = lambda: False) -> None:
        """Do steps until they end or `until()` is true. After an interruption, always until they end."""
        if not self.is_done:
            await self._resume(None, until)

    async def interrupt(self, interruption: BaseException) -> None:
        """Throw `interruption` into the steps, and see them to their end."""
        if not self.is_done:
            await self._resume(interruption, lambda: False)

    async def _resume(self, interruption: BaseException | None, until: Callable[[], object]) -> None:
        may_pause = True
        while not (may_pause and interruption is None and until()):
            try:
                step = self._steps.send(None) if interruption is None else self._steps.throw(interruption)
            except BaseException as ending:
                self.is_done = True
                if not isinstance(ending, StopIteration):
                    raise
                self.result = ending.value
                return
            interruption = None
            try:
                # A wait may end early at any time, so one that would hold up the consumer is skipped.
                if not (isinstance(step, Wait) and may_pause and until()):
                    await _perform(step)
            except BaseException as error:
                interruption, may_pause = error, False


async def _perform(step: Suspension) -> None:
    if isinstance(step, Await):
        await step.awaitable
    elif isinstance(step, Offload):
        await anyio.to_thread.run_sync(step.work)
    else:
        with anyio.move_on_after(step.seconds, shield=step.shielded):
            await anyio.wait_readable(step.selector.fileno())  # type: ignore[attr-defined]
