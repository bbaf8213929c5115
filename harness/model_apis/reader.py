"""A reply's documents -> pieces."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator

from harness.model_apis.documents import Json, string
from harness.model_apis.errors import read_error
from harness.model_apis.pieces import CallStart, Piece, Start, Stop, StopReason
from harness.parsers._fields import count


class Reader(ABC):
    """Reads one reply, given as the events of a stream or as one document. Their shape tells which.

    Events and members that it does not know are skipped. A known one of the wrong shape raises one of `SHAPE_ERRORS`.
    """

    def __init__(self) -> None:
        self.may_end = False
        """The reply is whole if the server hangs up here."""
        self.has_ended = False
        """The server has said that nothing follows."""
        self._has_started = False
        self._call_count = 0

    def read(self, document: Json) -> Iterator[Piece]:
        if not isinstance(document, dict):
            raise TypeError(f"expected a JSON object, not {type(document).__name__}")
        yield from self._read(document)
        if document.get("error") or "error" in (document.get("type"), document.get("object")):
            yield read_error(document)

    def read_done(self) -> Iterator[Piece]:
        """Take the `[DONE]` that ends a Chat stream, which some servers send in the other APIs too."""
        return iter(())

    @abstractmethod
    def _read(self, document: Json) -> Iterator[Piece]: ...

    def _start(self, id: object, model: object, created: object = None) -> Iterator[Piece]:
        if not self._has_started:
            self._has_started = True
            yield Start(string(id), string(model), count(created) or 0)

    def _start_call(self, id: object, name: object) -> CallStart:
        self._call_count += 1
        return CallStart(self._call_count - 1, string(id), string(name))

    def _stop(self, reason: StopReason, sequence: str | None = None) -> Stop:
        """Many servers give an ordinary stop after tool calls, and some announce calls that they never made."""
        if reason in ("end", "tool_calls"):
            reason = "tool_calls" if self._call_count else "end"
        return Stop(reason, sequence)
