"""Qoder's `stream-json`: Claude Code's, with every token count and price blanked to 0."""

from __future__ import annotations

from harness.contract.usage import Spend
from harness.parsers._fields import JsonObject
from harness.parsers.claude import ClaudeParser


class QoderParser(ClaudeParser):
    def count_call(self, message: JsonObject, spent: Spend) -> None:
        pass

    def totals_of(self, result: JsonObject) -> dict[str | None, Spend]:
        return {}
