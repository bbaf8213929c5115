"""Keeping the start of a stream, and counting the rest."""

from __future__ import annotations

import codecs

_Utf8Decoder = codecs.getincrementaldecoder("utf-8")


class Capture:
    def __init__(self, limit: int) -> None:
        self.total_bytes = 0
        self._limit = limit
        self._kept = bytearray()
        self._decoder = _Utf8Decoder(errors="replace")

    def add(self, chunk: bytes) -> None:
        self.total_bytes += len(chunk)
        self._kept += chunk[: self._limit - len(self._kept)]

    def decode(self, chunk: bytes) -> str:
        """The next chunk as text; an empty one is the end. A character split across chunks arrives whole."""
        return self._decoder.decode(chunk, final=not chunk)

    @property
    def is_truncated(self) -> bool:
        return self.total_bytes > self._limit

    @property
    def text(self) -> str:
        return _Utf8Decoder(errors="replace").decode(self._kept, final=not self.is_truncated)
