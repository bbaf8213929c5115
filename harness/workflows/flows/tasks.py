"""The shapes of concurrency that workflows use."""

from __future__ import annotations

import threading
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import Future
from typing import TypeVar

import anyio

T = TypeVar("T")

_POLL_SECONDS = 0.05


async def gather(jobs: Sequence[Callable[[], Awaitable[T]]]) -> tuple[T, ...]:
    """The results, in order. The first exception ends the other jobs, and is then raised as itself."""
    results: dict[int, T] = {}
    errors: list[BaseException] = []

    async def do(position: int) -> None:
        try:
            results[position] = await jobs[position]()
        except anyio.get_cancelled_exc_class():
            raise
        except BaseException as error:
            errors.append(error)
            group.cancel_scope.cancel()

    async with anyio.create_task_group() as group:
        for position in range(len(jobs)):
            group.start_soon(do, position)
    if errors:
        raise errors[0]
    return tuple(results[position] for position in range(len(jobs)))


async def run_shielded(job: Callable[[threading.Event], Awaitable[None]]) -> None:
    """Cancellation only sets the job's event. A run that is stopped in that way still says what it has spent."""
    cancel, done = threading.Event(), anyio.Event()

    async def relay() -> None:
        try:
            await done.wait()
        finally:
            cancel.set()

    async def shielded() -> None:
        with anyio.CancelScope(shield=True):
            await job(cancel)
        done.set()

    await gather([relay, shielded])


async def on_daemon_thread(job: Callable[[], T]) -> T:
    """For a wait on a person. Abandoned, one of anyio's own threads would keep the process from exiting."""
    future: Future[T] = Future()

    def do() -> None:
        try:
            future.set_result(job())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=do, daemon=True).start()
    while not future.done():
        await anyio.sleep(_POLL_SECONDS)
    return future.result()
