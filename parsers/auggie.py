"""Auggie's `json`: one record, at the end of the run."""

from __future__ import annotations

from harness.contract.failure import Failure
from harness.parsers._base import ParseContext, Parser
from harness.parsers._fields import JsonObject, get_dict, spend

_ENDINGS = {
    "error_max_turns": Failure("limit", "Auggie reached its limit of turns"),
    "empty_completion": Failure("provider", "the model returned an empty response", retryable=True),
}


class AuggieParser(Parser):
    def __init__(self, context: ParseContext) -> None:
        super().__init__(context)
        self._has_unexplained_error = False

    def on_record(self, record: JsonObject) -> None:
        if record.get("type") != "result":
            return
        self.started(record.get("session_id"))
        self._count(get_dict(record, "billing"))
        self.said(record.get("result"))
        if failure := _ENDINGS.get(str(record.get("subtype"))):
            self.failed(failure)
        self._has_unexplained_error = record.get("is_error") is True or record.get("subtype") != "success"
        self.finished()

    def on_exit(self, exit_code: int) -> None:
        if self._has_unexplained_error and self.failure is None:  # `result` is the agent's text, not the cause.
            unexplained = Failure("agent", "it reported an error without a message")
            self.failed(self.explain_exit(exit_code) if self.stderr_tail else unexplained)

    def _count(self, billing: JsonObject) -> None:
        """The bill can be in credits, and covers the whole session."""
        if billing.get("usage_unit") == "usd" and not self.context.spec.resume:
            self.spent_in_total({None: spend(cost_usd=billing.get("total_cost"))})
