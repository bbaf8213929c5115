"""OpenClaude's `stream-json`: Claude Code's, with prices that cannot be trusted."""

from __future__ import annotations

from dataclasses import replace

from harness.contract.failure import Failure
from harness.contract.usage import Spend
from harness.parsers._fields import JsonObject
from harness.parsers.claude import ClaudeParser


class OpenClaudeParser(ClaudeParser):
    def totals_of(self, result: JsonObject) -> dict[str | None, Spend]:
        """A model that is not in its table is charged a default price, and nothing says so."""
        return {model: replace(total, cost_usd=None) for model, total in super().totals_of(result).items()}

    def on_stderr(self, line: str) -> None:
        if "cannot be used with root/sudo privileges" in line:
            self.failed(Failure("permission", line))
