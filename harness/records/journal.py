"""An append-only JSON Lines file with one writer, which survives a crash at any byte.

An entry exists once its line feed is written. Whatever follows the last one is ignored, and cut off by the next writer.
"""

from __future__ import annotations

import json
import os
import threading
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Self

from harness.contract.checks import invalid
from harness.process.file_lock import close_locked, try_lock
from harness.records.storage import cut_torn_line, json_line, open_private, write_all


class Journal:
    """Holds the file's lock until it is closed. If another holds it, `busy` is the reason given for the refusal."""

    def __init__(self, path: Path, *, busy: str) -> None:
        self.path = path
        self._appending = threading.Lock()
        self._fd = open_private(path, os.O_RDWR | os.O_APPEND)
        try:
            if not try_lock(self._fd):
                invalid(str(path.parent), busy)
            self._size = cut_torn_line(self._fd)
            _sync_folder(path.parent)
        except BaseException:
            os.close(self._fd)
            raise

    def append(self, entry: Mapping[str, Any]) -> None:
        """On return the entry is on the disk. After an exception, no part of it is in the file."""
        line = json_line(entry)
        with self._appending:
            try:
                write_all(self._fd, line)
                os.fsync(self._fd)
            except BaseException:
                os.ftruncate(self._fd, self._size)
                raise
            self._size += len(line)

    def close(self) -> None:
        close_locked(self._fd)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def read_journal(path: Path) -> Iterator[dict[str, Any]]:
    """The entries, one at a time, with no need of the lock. A missing file has none."""
    if not path.exists():
        return
    with open(path, "rb") as file:
        for number, line in enumerate(file, 1):
            if not line.endswith(b"\n"):
                return
            if line.strip():
                yield decode_entry(line, f"{path}, line {number}")


def decode_entry(line: bytes, source: str) -> dict[str, Any]:
    try:
        entry = json.loads(line)
    except (ValueError, RecursionError):
        entry = None
    return entry if isinstance(entry, dict) else invalid(source, "is damaged: it is not a JSON object")


def _sync_folder(folder: Path) -> None:
    """Or a power cut could lose the file's name, and with it every entry."""
    fd = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(fd)
    finally:
        os.close(fd)
