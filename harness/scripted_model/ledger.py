"""The token counts that the model serves, and its record of them."""

from __future__ import annotations

from dataclasses import dataclass

from harness.contract.usage import Spend


@dataclass(frozen=True)
class LedgerEntry:
    """One reply that was served. A side call is one that took no step of the script, such as for a title."""

    model: str
    spend: Spend
    side_call: bool


@dataclass(frozen=True)
class Tokens:
    """The tokens of one reply, in five kinds that do not overlap."""

    fresh: int
    cache_read: int
    cache_write: int
    reasoning: int
    visible: int

    @classmethod
    def for_reply(cls, index: int, *, cache_write: bool) -> Tokens:
        """Counts that occur only once, so that one counted twice never makes up for one that was dropped.

        Each kind has its own last digit and grows with `index`. Without `cache_write`, that kind is 0.
        """
        return cls(
            fresh=1001 + 50 * index,
            cache_read=303 + 30 * index,
            cache_write=107 + 20 * index if cache_write else 0,
            reasoning=19 + 10 * index,
            visible=45 + 10 * index,
        )

    @property
    def input(self) -> int:
        return self.fresh + self.cache_read + self.cache_write

    @property
    def output(self) -> int:
        return self.reasoning + self.visible

    @property
    def spend(self) -> Spend:
        return Spend(self.input, self.output, self.cache_read, self.cache_write, self.reasoning)
