"""The sum of a reply's pieces."""

from __future__ import annotations

from io import StringIO
from typing import NamedTuple

from harness.contract.script import HttpError
from harness.contract.usage import Spend
from harness.model_apis.documents import encode
from harness.model_apis.pieces import (
    Arguments,
    CallStart,
    Piece,
    Reasoning,
    Signature,
    Start,
    Stop,
    StopReason,
    Text,
    Usage,
)

MAX_REPLY_CHARACTERS = 16 * 2**20
"""The limit on a reply's text, reasoning and tool calls together: some thirty times the most that models write."""
MAX_TOOL_CALLS = 1024


class ToolCall(NamedTuple):
    id: str
    name: str
    arguments: str
    """As the model wrote them: JSON, unless it erred or was cut off, or the tool takes plain text."""


class Reply:
    """What the model has said so far. What is not known yet is None."""

    def __init__(self) -> None:
        self.id: str | None = None
        self.model: str | None = None
        self.stop: StopReason | None = None
        self.spend: Spend | None = None
        """Has a cost only if the provider reports one."""
        self.hour_writes = 0
        self.tier: str | None = None
        self.error: HttpError | None = None
        """An HTTP error, one within the stream, or a 502 for a reply that was malformed or cut off."""
        self.is_broken = False
        """The endpoint took the call, and so may charge for it, but its reply was malformed or cut off."""
        self._has_final_usage = False
        self._text, self._reasoning = StringIO(), StringIO()
        self._calls: list[tuple[CallStart, StringIO]] = []
        self._characters = 0

    @property
    def text(self) -> str:
        return self._text.getvalue()

    @property
    def reasoning(self) -> str:
        return self._reasoning.getvalue()

    @property
    def tool_calls(self) -> list[ToolCall]:
        return [ToolCall(call.id, call.name, arguments.getvalue()) for call, arguments in self._calls]

    @property
    def is_complete(self) -> bool:
        """Whether the stop reason and the final usage have both come, so that `spend` is all that was spent."""
        return self.stop is not None and self._has_final_usage

    def add(self, piece: Piece) -> None:
        """Raises `ValueError` past the limits on a reply's size."""
        match piece:
            case Text(text):
                self._text.write(self._counted(text))
            case Reasoning(text):
                self._reasoning.write(self._counted(text))
            case Arguments(index, text):
                self._calls[index][1].write(self._counted(text))
            case CallStart():
                if len(self._calls) == MAX_TOOL_CALLS:
                    raise ValueError(f"it is over the limit of {MAX_TOOL_CALLS} tool calls")
                self._counted(piece.id + piece.name)
                self._calls.append((piece, StringIO()))
            case Signature(value):
                self._counted(encode(value).decode())
            case Start():
                self.id, self.model = piece.id or None, piece.model or None
            case Stop(reason):
                self.stop = reason
            case Usage() if piece.spend.tokens:  # A server that does not count may say 0, which no call uses.
                self.spend, self.hour_writes, self.tier = piece.spend, piece.hour_writes, piece.tier
                self._has_final_usage = piece.is_final
            case HttpError():
                self.error = self.error or piece

    def _counted(self, text: str) -> str:
        self._characters += len(text)
        if self._characters > MAX_REPLY_CHARACTERS:
            raise ValueError(f"it is over the limit of {MAX_REPLY_CHARACTERS:,} characters")
        return text
