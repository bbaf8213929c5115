"""Bytes -> server-sent events, as the HTML standard defines them. No I/O."""

from __future__ import annotations

from collections.abc import Callable

from harness.parsers._framer import MAX_RECORD_BYTES, LineFramer

_BYTE_ORDER_MARK = b"\xef\xbb\xbf"


class SseReader:
    """Gives the data of each event. Comments and other fields are skipped, and an unfinished event is never given.

    An event longer than `MAX_RECORD_BYTES` is dropped, and `on_skip` is called once for it.
    """

    def __init__(self, on_skip: Callable[[], None] = lambda: None) -> None:
        self._on_skip = on_skip
        self._lines = LineFramer(self._skip_event)
        self._data: bytearray | None = bytearray()
        """The event's data so far, with a newline after each part. None while the event is being dropped."""
        self._is_first_line, self._follows_cr = True, False

    def feed(self, chunk: bytes) -> list[bytes]:
        """The data of the events that `chunk` completes."""
        events = []
        for piece in chunk.splitlines(keepends=True):
            is_rest_of_crlf, self._follows_cr = self._follows_cr and piece == b"\n", piece.endswith(b"\r")
            if not is_rest_of_crlf:
                self._lines.feed(piece.rstrip(b"\r\n"))
                events += self._end_line() if piece.endswith((b"\r", b"\n")) else []
        return events

    def _end_line(self) -> list[bytes]:
        lines = self._lines.feed(b"\n")
        if not lines:  # It was too long.
            return []
        line = lines[0].removeprefix(_BYTE_ORDER_MARK) if self._is_first_line else lines[0]
        self._is_first_line = False
        if not line:
            data, self._data = self._data, bytearray()
            return [bytes(data[:-1])] if data else []
        name, _, value = line.partition(b":")
        if name == b"data" and self._data is not None:
            self._data += value.removeprefix(b" ") + b"\n"
            if len(self._data) > MAX_RECORD_BYTES:
                self._skip_event()
        return []

    def _skip_event(self) -> None:
        if self._data is not None:
            self._data = None
            self._on_skip()
