"""Tokens and dollars, with one meaning for every harness. Unknown is None, never 0."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TypeVar

_Number = TypeVar("_Number", int, float)


@dataclass(frozen=True, slots=True)
class Spend:
    """What one model call used, or many added up.

    `tokens_in` is all input, so `cache_read` and `cache_write` are parts of it.
    `tokens_out` is all output, so `reasoning` is a part of it.
    """

    tokens_in: int | None = None
    tokens_out: int | None = None
    cache_read: int | None = None
    cache_write: int | None = None
    reasoning: int | None = None
    cost_usd: float | None = None

    def __add__(self, other: "Spend") -> "Spend":
        return Spend(
            _add(self.tokens_in, other.tokens_in),
            _add(self.tokens_out, other.tokens_out),
            _add(self.cache_read, other.cache_read),
            _add(self.cache_write, other.cache_write),
            _add(self.reasoning, other.reasoning),
            _add(self.cost_usd, other.cost_usd),
        )

    def __sub__(self, earlier: "Spend") -> "Spend":
        """What was spent since `earlier`, for CLIs that report a whole session's total."""
        return Spend(
            _subtract(self.tokens_in, earlier.tokens_in),
            _subtract(self.tokens_out, earlier.tokens_out),
            _subtract(self.cache_read, earlier.cache_read),
            _subtract(self.cache_write, earlier.cache_write),
            _subtract(self.reasoning, earlier.reasoning),
            _subtract(self.cost_usd, earlier.cost_usd),
        )

    @property
    def tokens(self) -> int:
        """Input and output together, as far as they are known."""
        return (self.tokens_in or 0) + (self.tokens_out or 0)


@dataclass(frozen=True, slots=True)
class Usage:
    """The detail behind a result's token counts. `partial` means that more may have been spent."""

    cache_read: int | None = None
    cache_write: int | None = None
    reasoning: int | None = None
    by_model: Mapping[str, Spend] = field(default_factory=dict)
    partial: bool = False


@dataclass(frozen=True, slots=True)
class Price:
    """US dollars per million tokens. A cache rate left out is charged as `input`."""

    input: float
    output: float
    cache_read: float | None = None
    cache_write: float | None = None


def _add(a: _Number | None, b: _Number | None) -> _Number | None:
    return b if a is None else a if b is None else a + b


def _subtract(a: _Number | None, b: _Number | None) -> _Number | None:
    return a if a is None or b is None else a - min(a, b)
