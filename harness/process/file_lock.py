"""Locking a file or folder with `flock`. The kernel drops the lock when its holder dies, so it also means "alive"."""

from __future__ import annotations

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness.process.keeper.locks import is_locked as is_locked

_RETRY_SECONDS = 0.01
# `is_locked` holds the lock for a moment itself, which must not look like another owner.
_PROBE_SECONDS = 0.2


def try_lock(fd: int, seconds: float = _PROBE_SECONDS) -> bool:
    """Take the lock, or return False if someone else still holds it after `seconds`."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return True
        except BlockingIOError:
            if time.monotonic() >= deadline:
                return False
        time.sleep(_RETRY_SECONDS)


def close_locked(fd: int) -> None:
    """Unlock and close."""
    fcntl.flock(fd, fcntl.LOCK_UN)  # Closing alone would leave the lock with any forked copy of this process.
    os.close(fd)


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Wait for the lock of a private file, which is made if need be, and hold it for the block."""
    fd = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        fcntl.flock(fd, fcntl.LOCK_EX)
        yield
    finally:
        close_locked(fd)
