"""Pieces -> the bytes of a reply.

The APIs send a reply as blocks of text, reasoning or one tool call, and a block must be closed before the next opens.
Pieces know no such order, so blocks wait in a queue. The first is open, and what is added to it is sent at once.
It is closed when another is waiting, unless it is a call whose arguments are unfinished. Then the others are held
until the next block starts, or the reply ends.

A subclass says which events open, extend and close a block, and what the whole reply is as one document.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from io import StringIO
from typing import ClassVar, Literal

from harness.contract.script import HttpError
from harness.contract.usage import Spend
from harness.model_apis.documents import Json, encode, object_in
from harness.model_apis.pieces import Arguments, CallStart, Piece, Reasoning, Signature, Start, Stop, Text, Usage
from harness.model_apis.signatures import join_details, pack

Form = Literal["events", "array", "whole"]
"""How a client wants its reply: as server-sent events, as the same events in one JSON array, or as one document."""

# Clients give up on a silent stream, which a long call that is being held would be.
_PIECES_PER_KEEP_ALIVE = 50
_UNICODE_LINE_ENDS = {character.encode(): b"\\u%04x" % ord(character) for character in "\x85\u2028\u2029"}


@dataclass(eq=False)
class Block:
    kind: Literal["text", "reasoning", "call"]
    index: int
    id: str = ""
    """A call's id."""
    name: str = ""
    """A call's tool."""
    signature: str = ""
    """Of reasoning. With no text, the block is there only to carry it."""
    content: StringIO = field(default_factory=StringIO)

    @property
    def text(self) -> str:
        return self.content.getvalue()


class Writer(ABC):
    """Writes one reply to `request`: `write` each piece, then `finish` or `fail`. Each gives the bytes to send."""

    last_frame: ClassVar[bytes] = b""

    def __init__(self, request: Json, form: Form) -> None:
        self._request, self._form = request, form
        self._start = Start("", "")
        self._stop = Stop("end")
        self._usage = Usage(Spend())
        self._blocks: list[Block] = []
        self._calls: list[Block] = []
        self._queue: deque[Block] = deque()
        self._reasoning_member = ""
        self._signatures: list[Signature] = []
        self._array: list[Json] = []
        self._silent_pieces = 0

    def write(self, piece: Piece) -> bytes:
        events = list(self._events_for(piece))
        self._silent_pieces = 0 if events else self._silent_pieces + 1
        if self._silent_pieces and self._silent_pieces % _PIECES_PER_KEEP_ALIVE == 0:
            events = list(self._keep_alive())
        return self._send(events)

    def finish(self) -> bytes:
        events = [*self._sign(), *self._advance(is_last=True)]
        if self._form == "whole":
            return encode(self._whole())
        return self._send_last([*events, *self._closing()])

    def fail(self, error: HttpError) -> bytes:
        """End a stream with an error. The open block stays open, so that no client runs half a call."""
        return self._send_last(self._failing(error))

    @abstractmethod
    def _opening(self) -> Iterable[Json]: ...

    @abstractmethod
    def _open(self, block: Block) -> Iterable[Json]: ...

    @abstractmethod
    def _extend(self, block: Block, text: str) -> Iterable[Json]: ...

    @abstractmethod
    def _close(self, block: Block) -> Iterable[Json]: ...

    @abstractmethod
    def _closing(self) -> Iterable[Json]: ...

    @abstractmethod
    def _failing(self, error: HttpError) -> Iterable[Json]: ...

    @abstractmethod
    def _keep_alive(self) -> Iterable[Json]: ...

    @abstractmethod
    def _whole(self) -> Json: ...

    def _sign(self) -> Iterator[Json]:
        """Servers want signatures back only with tool calls. After text alone, a CLI would take ours for the answer."""
        if self._calls and (state := self._signed_state()):
            yield from self._enqueue(Block("reasoning", len(self._blocks), signature=pack(state)))

    def _reasoning(self) -> str:
        return "".join(block.text for block in self._blocks if block.kind == "reasoning")

    def _signed_state(self) -> Json:
        details = join_details([each.value for each in self._signatures if each.index is None])
        calls = {self._calls[each.index].id: each.value for each in self._signatures if each.index is not None}
        return {name: value for name, value in (("details", details), ("calls", calls)) if value}

    def _events_for(self, piece: Piece) -> Iterator[Json]:
        latest = self._blocks[-1].kind if self._blocks else None
        match piece:
            case Text(text):
                if latest != "text":
                    yield from self._enqueue(Block("text", len(self._blocks)))
                yield from self._append(self._blocks[-1], text)
            case Reasoning(text, member):
                if latest != "reasoning":
                    self._reasoning_member = member
                    yield from self._enqueue(Block("reasoning", len(self._blocks), signature=pack({"member": member})))
                yield from self._append(self._blocks[-1], text)
            case Arguments(index, text):
                yield from self._append(self._calls[index], text)
            case CallStart(_, id, name):
                self._calls.append(Block("call", len(self._blocks), id, name))
                yield from self._enqueue(self._calls[-1])
            case Start():
                self._start = piece
                yield from self._opening()
            case Signature():
                self._signatures.append(piece)
            case Stop():
                self._stop = piece
            case Usage():
                self._usage = piece

    def _enqueue(self, block: Block) -> Iterator[Json]:
        self._blocks.append(block)
        self._queue.append(block)
        yield from self._open(block) if len(self._queue) == 1 else self._advance(is_last=False)

    def _append(self, block: Block, text: str) -> Iterator[Json]:
        if block.index < self._queue[0].index:
            if text.strip():
                raise ValueError("a tool call's arguments go on after their end")
            return
        block.content.write(text)
        if block is self._queue[0]:
            yield from self._extend(block, text)

    def _advance(self, *, is_last: bool) -> Iterator[Json]:
        while self._queue and (is_last or (len(self._queue) > 1 and _may_close(self._queue[0]))):
            yield from self._close(self._queue.popleft())
            if self._queue:
                yield from self._open(self._queue[0])
                if held := self._queue[0].text:
                    yield from self._extend(self._queue[0], held)

    def _send(self, events: Iterable[Json]) -> bytes:
        if self._form == "events":
            return b"".join(map(self._frame, events))
        if self._form == "array":
            self._array += events
        return b""

    def _send_last(self, events: Iterable[Json]) -> bytes:
        frames = self._send(events)
        return frames + self.last_frame if self._form == "events" else encode(self._array)

    def _frame(self, event: Json) -> bytes:
        data = encode(event)
        if not data.isascii():  # Some clients end a line wherever Unicode does.
            for line_end, escape in _UNICODE_LINE_ENDS.items():
                data = data.replace(line_end, escape)
        name = b"event: %s\n" % event["type"].encode() if "type" in event else b""
        return b"%sdata: %s\n\n" % (name, data)


def _may_close(block: Block) -> bool:
    return block.kind != "call" or object_in(block.text) is not None
