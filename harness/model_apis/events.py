"""Cutting a stream into server-sent events while keeping their bytes, so that each can be passed on or left out."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from harness.parsers._sse import SseReader

MAX_EVENT_BYTES = 16 * 2**20
_BLANK_LINE = re.compile(rb"\n\r?\n|\r\r")


class Event(NamedTuple):
    raw: bytes
    data: list[bytes]
    """Empty for a comment."""


class EventSplitter:
    """Takes linear time however the stream is split. Raises `ValueError` for an event over `MAX_EVENT_BYTES`."""

    def __init__(self) -> None:
        self._sse = SseReader()
        self._unfinished = bytearray()

    def feed(self, chunk: bytes) -> Iterator[Event]:
        searched = max(len(self._unfinished) - 2, 0)
        self._unfinished += chunk
        while end := _BLANK_LINE.search(self._unfinished, searched, MAX_EVENT_BYTES):
            yield self._take(end.end(), b"")
            searched = 0
        if len(self._unfinished) > MAX_EVENT_BYTES:
            raise ValueError(f"an event is over the limit of {MAX_EVENT_BYTES // 2**20} MiB")

    def flush(self) -> Event:
        """What follows the last blank line. Some servers leave that line out at the end."""
        return self._take(len(self._unfinished), b"\n\n")

    def _take(self, size: int, ending: bytes) -> Event:
        raw = bytes(self._unfinished[:size])
        del self._unfinished[:size]
        return Event(raw, self._sse.feed(raw + ending) or _data_outside_the_standard(raw.lstrip()))


def _data_outside_the_standard(raw: bytes) -> list[bytes]:
    # Gemini ends a failing stream with bare JSON, and some servers call a whole reply a stream.
    if raw.startswith(b"{"):
        return [raw]
    if raw.startswith(b"error:"):  # As llama.cpp did until late 2025.
        return [b'{"error":%s}' % raw.removeprefix(b"error:")]
    return []
