"""One contender's share of a batch: what it has left to do, and whether it may go on."""

from __future__ import annotations

import random
import time
from collections import deque
from collections.abc import Callable
from dataclasses import replace

from harness.batch.attempt import Job

_LONGEST_BACKOFF_SECONDS = 600


class Lane:
    """Attempts are numbered so that every task gets its first before any gets its second."""

    def __init__(self, size: int, job_at: Callable[[int], Job]) -> None:
        self.scored = bytearray(size)
        self.taken = 0
        """How many attempts are scored or have been handed out."""
        self.consecutive_failures = 0
        """How many attempts in a row went wrong in a way that may well befall the next."""
        self.resumes_at = 0.0
        self.stopped: str | None = None
        self._job_at = job_at
        self._position = 0
        self._retries: deque[Job] = deque()

    @property
    def waiting(self) -> int:
        return 0 if self.stopped else len(self.scored) - self.taken + len(self._retries)

    def take(self) -> Job:
        if self._retries:
            return self._retries.popleft()
        position = self.scored.index(0, self._position)
        self._position, self.taken = position + 1, self.taken + 1
        return self._job_at(position)

    def retry(self, job: Job) -> None:
        self._retries.append(replace(job, tries=job.tries + 1))

    def back_off(self, job: Job) -> float:
        """Pause the whole lane, since its other attempts would meet the same provider. Returns for how long."""
        longest = min(job.settings.backoff_seconds * 2 ** min(job.tries, 30), _LONGEST_BACKOFF_SECONDS)
        seconds = random.uniform(longest / 2, longest)
        self.resumes_at = max(self.resumes_at, time.monotonic() + seconds)
        return seconds
