"""One turn of a Claude Code process that reports totals for its whole session."""

from __future__ import annotations

from collections.abc import Mapping

from harness.contract.usage import Spend
from harness.parsers import ParseContext
from harness.parsers._fields import JsonObject, dicts_in, get_dict
from harness.parsers.claude import _model_spend
from harness.parsers.claude_code import ClaudeCodeParser


class TurnParser(ClaudeCodeParser):
    def __init__(self, context: ParseContext) -> None:
        super().__init__(context)
        self.spent_before: Mapping[str, Spend] = {}
        self.has_compacted = False

    def on_system(self, record: JsonObject) -> None:
        """A turn waits for subagents in the background. A command there, such as a server, may outlast it."""
        self.has_compacted |= record.get("subtype") == "compact_boundary"
        if "tasks" in record:
            record = record | {
                "tasks": [task for task in dicts_in(record["tasks"]) if task.get("task_type") != "local_bash"]
            }
        super().on_system(record)

    def totals_of(self, result: JsonObject) -> dict[str | None, Spend]:
        totals = spend_by_model(get_dict(result, "modelUsage"))
        since = {model: total - self.spent_before.get(model, Spend()) for model, total in totals.items()}
        return {model: spend for model, spend in since.items() if spend.tokens}


def spend_by_model(usage: JsonObject) -> dict[str, Spend]:
    return {model: _model_spend(get_dict(counts)) for model, counts in usage.items()}
