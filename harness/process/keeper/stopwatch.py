"""The clock of every limit. It stands still while the job is suspended."""

from time import monotonic

TICK_SECONDS = 0.1
_LONGEST_COUNTED_GAP_SECONDS = 0.5


class Stopwatch:
    """Read it at least every `TICK_SECONDS`.

    A stopped process gets no notice of it, and only finds that much time has passed since its last reading. So a long
    gap is taken for a suspension, and counts as half a second. That covers Ctrl-Z, SIGSTOP and a paused container.
    """

    def __init__(self) -> None:
        self.is_paused = False
        """Set it to stop the count while this process runs on."""
        self._seconds = 0.0
        self._last_reading = monotonic()

    def read(self) -> float:
        now = monotonic()
        if not self.is_paused:
            self._seconds += min(now - self._last_reading, _LONGEST_COUNTED_GAP_SECONDS)
        self._last_reading = now
        return self._seconds
