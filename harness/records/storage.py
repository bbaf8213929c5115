"""What every stored format shares: private files, whole writes, a version, and a lock that means "in use".

The lock is `flock`, which the kernel drops when its holder dies. Unlike a pid, it cannot be mistaken for a stranger.
"""

from __future__ import annotations

import fcntl
import json
import os
import time
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from harness.contract.checks import invalid

_LOCK_TRIES = 20
_LOCK_PAUSE_SECONDS = 0.01


def open_private(path: Path, flags: int) -> int:
    return os.open(path, flags | os.O_CREAT, 0o600)


def write_all(fd: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[os.write(fd, rest) :]


def json_line(data: object) -> bytes:
    return json.dumps(data, separators=(",", ":")).encode() + b"\n"


def replace_json(path: Path, data: object, *, durably: bool = False) -> None:
    """A reader sees the old content or the new, never a part. With `durably`, that holds after a power cut too."""
    draft = path.with_name(f".{path.name}")
    try:
        with open(open_private(draft, os.O_WRONLY | os.O_TRUNC), "wb") as file:
            file.write(json_line(data))
            if durably:
                file.flush()
                os.fsync(file.fileno())
        draft.replace(path)
    except BaseException:
        draft.unlink(missing_ok=True)
        raise


def read_json(path: Path) -> dict[str, Any]:
    """An object that `replace_json` wrote. Raises `FileNotFoundError` if there is none."""
    try:
        data = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        invalid(str(path), f"is damaged: {error}")
    return data if isinstance(data, dict) else invalid(str(path), "is damaged: it holds no JSON object")


def check_version(source: object, data: Mapping[str, Any], known: int) -> None:
    if type(version := data.get("version")) is not int:
        invalid(str(source), "has no format version, so harness did not write it")
    if version > known:
        invalid(str(source), f"has format version {version}, and this harness reads up to {known}. Upgrade it.")


def timestamp() -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds")


def take_lock(fd: int) -> bool:
    """False if someone else holds it. It waits only as long as an `is_locked` may be in the way."""
    for _ in range(_LOCK_TRIES):
        try:
            fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return True
        except BlockingIOError:
            time.sleep(_LOCK_PAUSE_SECONDS)
    return False


def close_locked(fd: int) -> None:
    fcntl.flock(fd, fcntl.LOCK_UN)  # Closing alone would leave the lock with any forked copy of this process.
    os.close(fd)


def is_locked(path: Path) -> bool:
    try:
        with open(path, "rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False
