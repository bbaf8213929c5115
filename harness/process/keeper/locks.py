"""`flock` on files and folders that are removed when they fall out of use.

The kernel drops a lock when its holder dies, so "locked" also means "in use by a live process". One rule makes
removal safe: a path is removed only under its exclusive lock, and whoever gets a lock then checks that the path
still names what was locked.
"""

from __future__ import annotations

import fcntl
import os
import time
from collections.abc import Callable, Iterator
from contextlib import suppress

PRIVATE_FILE = 0o600
_PATIENCE_SECONDS = 30.0


class Lock:
    """An open file or folder to lock. Leaving its `with` block closes it."""

    def __init__(self, path: str, flags: int = os.O_RDONLY) -> None:
        self.path = path
        self.fd = os.open(path, flags, PRIVATE_FILE)

    def __enter__(self) -> Lock:
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self.fd)

    def acquire(self, *, exclusive: bool) -> bool:
        """Try once, without waiting."""
        with suppress(BlockingIOError):
            fcntl.flock(self.fd, (fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH) | fcntl.LOCK_NB)
            return True
        return False

    def wait(self, *, exclusive: bool) -> None:
        """Raises TimeoutError if another process keeps the lock for 30 seconds."""
        for _ in attempts(self.path):
            if self.acquire(exclusive=exclusive):
                return

    def is_current(self) -> bool:
        """Whether the path still names what is open here."""
        with suppress(FileNotFoundError):
            return os.path.samestat(os.fstat(self.fd), os.stat(self.path))
        return False

    def remove_if_unused(self, remove: Callable[[str], None] | None = None) -> bool:
        """Close, and remove the path unless someone else holds it. After an error it stays, for a later recovery."""
        with self, suppress(OSError):
            fcntl.flock(self.fd, fcntl.LOCK_UN)  # Or two that leave together might each see the other.
            if self.acquire(exclusive=True) and self.is_current():
                (remove or os.unlink)(self.path)
                return True
        return False


def is_locked(path: str | os.PathLike[str], *, even_shared: bool = False) -> bool:
    """Whether a live process holds `path` exclusively, or with `even_shared` at all. Needs no write access."""
    with suppress(FileNotFoundError), Lock(os.fspath(path)) as lock:
        return not lock.acquire(exclusive=even_shared)
    return False


def attempts(path: str) -> Iterator[None]:
    """Pace the tries at a lock that is held for a moment's housekeeping, never for the length of a run."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    pause = 0.0002
    while time.monotonic() < deadline:
        yield
        time.sleep(pause)
        pause = min(pause * 2, 0.02)
    raise TimeoutError(f"another process has kept {path} locked for {_PATIENCE_SECONDS:g} seconds")
