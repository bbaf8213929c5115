"""A run's private folder. Its keeper holds a lock on it, so one that is not locked has been abandoned."""

from __future__ import annotations

import fcntl
import os
import stat

SCRATCH_PREFIX = "harness-run-"


class Scratch:
    def __init__(self, path: str, files: list[tuple[str, str]]) -> None:
        self.path = path
        # Locked before it has the name that `sweep` looks for.
        unlisted = os.path.join(os.path.dirname(path), f".{os.path.basename(path)}")
        os.mkdir(unlisted, 0o700)
        try:
            fcntl.flock(os.open(unlisted, os.O_RDONLY), fcntl.LOCK_EX)
            if os.path.lexists(path):
                raise FileExistsError(f"{path} is in use: a command can be prepared only once at a time")
            for file, content in files:
                _write(os.path.join(unlisted, os.path.relpath(file, path)), content)
            os.rename(unlisted, path)
        except OSError:
            _remove(unlisted)
            raise

    def remove(self) -> None:
        _remove(self.path)


def sweep(temporary_folder: str) -> list[str]:
    """Remove this user's abandoned scratch folders, and return their paths."""
    removed = []
    for name in os.listdir(temporary_folder) if os.path.isdir(temporary_folder) else ():
        path = os.path.join(temporary_folder, name)
        if name.startswith(SCRATCH_PREFIX) and _is_abandoned(path):
            _remove(path)
            removed.append(path)
    return removed


def _is_abandoned(path: str) -> bool:
    try:
        folder = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    except OSError:
        return False
    try:
        fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return os.fstat(folder).st_uid == os.geteuid()
    except BlockingIOError:
        return False
    finally:
        os.close(folder)


def _write(path: str, content: str) -> None:
    os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
        file.write(content.encode())


def _remove(path: str) -> None:
    """Like `shutil.rmtree`, which is slow to import and stops at the read-only folders that package caches make."""
    try:
        if not stat.S_ISDIR(os.lstat(path).st_mode):
            return os.unlink(path)
        os.chmod(path, 0o700)
        for name in os.listdir(path):
            _remove(os.path.join(path, name))
        os.rmdir(path)
    except OSError:
        return None
