"""Letting one run go first while a CLI creates a database that all of its runs share."""

from __future__ import annotations

import os
import selectors
import threading
from pathlib import Path

from harness.process.clock import CLOCK
from harness.process.file_lock import close_locked, try_lock
from harness.process.steps import Steps, Wait

_POLL_SECONDS = 0.05
# After this long the first run is presumably stuck, and racing it is better than waiting.
_PATIENCE_SECONDS = 60


class DatabaseInitLock:
    """A lock on the database's folder, held only by a run that found no database there."""

    def __init__(self) -> None:
        self._folder: int | None = None

    def enter(self, database: Path, cancel: threading.Event | None, timeout_seconds: float | None) -> Steps[None]:
        try:
            database.parent.mkdir(parents=True, exist_ok=True)
            self._folder = os.open(database.parent, os.O_RDONLY)
            give_up = CLOCK.now() + min(_PATIENCE_SECONDS, timeout_seconds or _PATIENCE_SECONDS)
            while not try_lock(self._folder, 0) and CLOCK.now() < give_up and not (cancel and cancel.is_set()):
                with selectors.DefaultSelector() as nothing:
                    yield Wait(nothing, _POLL_SECONDS)
        except OSError:  # The CLI will meet the same fault, and say so in its own words.
            return
        if database.exists():
            self.leave()

    def leave(self) -> None:
        if self._folder is not None:
            close_locked(self._folder)
            self._folder = None
