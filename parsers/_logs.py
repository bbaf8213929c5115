"""Reading what a CLI writes to disk instead of printing."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path

import orjson

from harness.parsers._fields import JsonObject, get_dict
from harness.parsers._framer import LineFramer, decode

_READ_BYTES = 1 << 20


class LogFollower:
    """Follows a JSON Lines file that another process appends to.

    `find` names the file by this run's id, never as the newest, or returns None while it cannot.
    """

    def __init__(self, find: Callable[[], Path | None]) -> None:
        self._find = find
        self._path: Path | None = None
        self._offset = 0
        self._framer = LineFramer(on_skip=lambda: None)

    def new_records(self) -> Iterator[JsonObject]:
        """The whole records written since the last call."""
        self._path = self._path or self._find()
        if self._path is None or not self._path.is_file():
            return
        with self._path.open("rb") as log:
            log.seek(self._offset)
            while chunk := log.read(_READ_BYTES):
                self._offset += len(chunk)
                yield from filter(None, map(decode, self._framer.feed(chunk)))


def skip(records: Iterator[JsonObject]) -> None:
    """Read past what a resumed session's log holds already, which is not this run's."""
    deque(records, maxlen=0)


def read_json(path: Path) -> JsonObject:
    """The object in a file. Empty if the CLI has not written it, or is in the middle of doing so."""
    try:
        return get_dict(orjson.loads(path.read_bytes()))
    except (FileNotFoundError, orjson.JSONDecodeError):
        return {}
