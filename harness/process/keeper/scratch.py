"""Private folders, named `harness-run-*`: a run's own files, a rehearsal's HOME, a batch's copy of a workdir.

The keeper that made a folder holds a shared lock on it, and so does every keeper whose command works in it. If its
maker's caller releases the folder, it is removed at once. If that caller dies, the last keeper to finish removes it,
since an agent that saves its state on SIGTERM would make it again. A folder that nobody locks has been abandoned.
"""

from __future__ import annotations

import os
import stat
from collections.abc import Iterable
from contextlib import suppress

from .locks import PRIVATE_FILE, Lock, is_locked

SCRATCH_PREFIX = "harness-run-"

_REAL_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


def create(path: str, files: list[tuple[str, str]]) -> Lock:
    """Make the folder with `files` in it, whole or not at all. Raises OSError."""
    # It is locked before it has the name that `sweep` looks for.
    unlisted = os.path.join(os.path.dirname(path), f".{os.path.basename(path)}")
    os.mkdir(unlisted, 0o700)
    try:
        lock = Lock(unlisted)
        lock.wait(exclusive=False)
        if os.path.lexists(path):
            raise FileExistsError(f"{path} is in use: a command can be prepared only once at a time")
        for file, content in files:
            _write(os.path.join(unlisted, os.path.relpath(file, path)), content)
        os.rename(unlisted, path)
    except OSError:
        remove(unlisted)
        raise
    lock.path = path
    return lock


def share(temporary_folder: str, paths: Iterable[str]) -> list[Lock]:
    """Lock the live private folders that any of `paths` lie in."""
    locks = []
    for name in {name for path in paths for name in path.split(os.sep) if name.startswith(SCRATCH_PREFIX)}:
        with suppress(OSError):
            if is_locked(path := os.path.join(temporary_folder, name), even_shared=True):
                locks.append(Lock(path, _REAL_FOLDER))
                locks[-1].acquire(exclusive=False)
    return locks


def sweep(temporary_folder: str) -> list[str]:
    """Remove this user's abandoned private folders, and return their paths."""
    names = os.listdir(temporary_folder) if os.path.isdir(temporary_folder) else ()
    paths = (os.path.join(temporary_folder, name) for name in names if name.startswith(SCRATCH_PREFIX))
    return [path for path in paths if _remove_if_abandoned(path)]


def remove(path: str) -> None:
    """Like `shutil.rmtree`, which is slow to import and stops at the read-only folders that package caches make."""
    with suppress(OSError):
        if stat.S_ISDIR(os.lstat(path).st_mode):
            os.chmod(path, 0o700)
            for name in os.listdir(path):
                remove(os.path.join(path, name))
            os.rmdir(path)
        else:
            os.unlink(path)


def _remove_if_abandoned(path: str) -> bool:
    with suppress(OSError):
        return os.lstat(path).st_uid == os.geteuid() and Lock(path, _REAL_FOLDER).remove_if_unused(remove)
    return False


def _write(path: str, content: str) -> None:
    os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, PRIVATE_FILE), "wb") as file:
        file.write(content.encode())
