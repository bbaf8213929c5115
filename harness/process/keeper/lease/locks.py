"""`flock` on files and folders that are removed when they fall out of use.

One rule makes removal safe: a path is removed only under its lock, and whoever gets a lock then checks
that the path still names what was locked, and starts again if it does not.
"""

from __future__ import annotations

import fcntl
import os
import time

from .state import PRIVATE_FILE, make_private_folder

TYPE_CHECKING = False  # Importing `typing` would cost more than all the rest.
if TYPE_CHECKING:
    from collections.abc import Iterator

PATIENCE_SECONDS = 30.0


class LeaseConflict(Exception):
    """The workdir is taken, or something in it cannot be leased."""


class Lock:
    """An open file or folder to lock. Leaving its `with` block closes it."""

    def __init__(self, path: str, flags: int = os.O_RDONLY) -> None:
        self.path = path
        self._fd = os.open(path, flags, PRIVATE_FILE)

    @classmethod
    def create(cls, path: str) -> Lock:
        """Open the lock file at `path`, making it if need be."""
        try:
            lock = cls(path, os.O_RDWR | os.O_CREAT)
        except FileNotFoundError:
            make_private_folder(os.path.dirname(path))
            lock = cls(path, os.O_RDWR | os.O_CREAT)
        except OSError:
            if not os.path.exists(path):
                raise
            return cls(path)  # A sandboxed nested run can still share its parent's lock.
        try:
            os.fchmod(lock._fd, PRIVATE_FILE)
        except OSError:
            lock.remove_if_unused()
            raise
        return lock

    def __enter__(self) -> Lock:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def acquire(self, *, exclusive: bool) -> bool:
        """Try once, without waiting."""
        try:
            fcntl.flock(self._fd, (fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH) | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    def wait(self, *, exclusive: bool) -> None:
        for _ in attempts(self.path):
            if self.acquire(exclusive=exclusive):
                return

    def is_current(self) -> bool:
        """Whether the path still names what is open here."""
        try:
            return os.path.samestat(os.fstat(self._fd), os.stat(self.path))
        except FileNotFoundError:
            return False

    def remove_if_unused(self) -> None:
        """Close, and remove the lock file unless someone else holds it."""
        try:
            fcntl.flock(self._fd, fcntl.LOCK_UN)  # Or two that leave together might each see the other.
            if self.acquire(exclusive=True) and self.is_current():
                os.unlink(self.path)
        except OSError:
            pass  # An empty file stays, for the next run or recovery to remove.
        finally:
            self.close()

    def close(self) -> None:
        if self._fd >= 0:
            fd, self._fd = self._fd, -1
            os.close(fd)


def is_held(path: str) -> bool:
    """Whether a live process holds `path` exclusively. Needs no write access and disturbs no other asker."""
    try:
        with Lock(path) as lock:
            return not lock.acquire(exclusive=False)
    except FileNotFoundError:
        return False


def attempts(path: str) -> Iterator[None]:
    """Pace the tries at a lock that is held for a moment's housekeeping, never for the length of a run."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    pause = 0.0002
    while time.monotonic() < deadline:
        yield
        time.sleep(pause)
        pause = min(pause * 2, 0.02)
    raise LeaseConflict(f"another process has kept {path} locked for {PATIENCE_SECONDS:g} seconds")
