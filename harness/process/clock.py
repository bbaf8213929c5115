"""The clock for deadlines and durations that the caller holds itself. Like a keeper's, it leaves out suspensions."""

from __future__ import annotations

import math
import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from harness.process.keeper.stopwatch import Stopwatch
from harness.process.polling import POLLER


class Clock:
    """`now` is like `time.monotonic`. During any `noticing_suspensions`, it stops when this process does."""

    followed_pid: int | None

    def __init__(self) -> None:
        self._stopwatch = Stopwatch(math.inf)
        self._reset()
        os.register_at_fork(after_in_child=self._reset)

    def now(self) -> float:
        return self._stopwatch.read()

    @contextmanager
    def noticing_suspensions(self) -> Iterator[None]:
        """Wrap a job in this. With no thread to be had it does nothing: the job will meet that shortage too."""
        ticking = self._ticking  # A fork inside the block gets new ones, and has no part in these.
        with self._lock:
            if not self._users:
                ticking.callback(self._stopwatch.tick, math.inf)
                with suppress(OSError):
                    ticking.enter_context(POLLER.calling(self._tick))
                    self._stopwatch.tick()
            self._users.add(user := object())
        try:
            yield
        finally:
            with self._lock:
                self._users.discard(user)
                if not self._users:
                    ticking.close()

    def follow_parent(self) -> None:
        """For a process that works for its parent, out of reach of Ctrl-Z: its runs and clocks stop when that does."""
        self.followed_pid = os.getppid()

    def _tick(self) -> None:
        self._stopwatch.tick()
        if self.followed_pid is not None:
            from harness.process.keeper.tracked import TrackedTree

            if TrackedTree.is_stopped(self.followed_pid):
                self._stopwatch.pause()

    def _reset(self) -> None:
        self.followed_pid = None
        self._lock, self._ticking = threading.Lock(), ExitStack()
        self._users: set[object] = set()
        self._stopwatch.tick(math.inf)


CLOCK = Clock()
