"""Claude Code's `stream-json`."""

from __future__ import annotations

from harness.contract.failure import Failure
from harness.contract.usage import Spend
from harness.parsers._base import ParseContext, Parser
from harness.parsers._failures import classify
from harness.parsers._fields import Record, content_text, spend, table, tables, text

# The "model" of a message that the CLI wrote itself, to report an error.
_SYNTHETIC = "<synthetic>"


class ClaudeParser(Parser):
    def __init__(self, context: ParseContext) -> None:
        super().__init__(context)
        self._totals: dict[str | None, Spend] = {}

    def on_record(self, record: Record) -> None:
        match record.get("type"):
            case "assistant":
                self._on_assistant(table(record, "message"), text(record.get("parent_tool_use_id")))
            case "user":
                self._on_user(table(record, "message"), text(record.get("parent_tool_use_id")))
            case "system":
                self._on_system(record)
            case "result":
                self._on_result(record)

    def _on_system(self, record: Record) -> None:
        match record.get("subtype"):
            case "init":
                self.completed = False
                self.started(record.get("session_id"), record.get("model"))
            case "api_retry":
                self.is_retrying(classify(text(record.get("error")) or "", status=record.get("error_status")))

    def _on_assistant(self, message: Record, subagent: str | None) -> None:
        if message.get("model") == _SYNTHETIC:
            return
        for block in tables(message.get("content")):
            match block.get("type"):
                case "text":
                    self.said(block.get("text"), subagent=subagent)
                case "thinking":
                    self.thought(block.get("thinking"), subagent=subagent)
                case "tool_use":
                    self.called_tool(block.get("id"), block.get("name"), block.get("input"), subagent=subagent)
        if usage := table(message, "usage"):
            self.spent(_spend_of(usage), model=message.get("model"), key=message.get("id"))

    def _on_user(self, message: Record, subagent: str | None) -> None:
        for block in tables(message.get("content")):
            if block.get("type") == "tool_result":
                output, is_error = content_text(block.get("content")), block.get("is_error") is True
                self.tool_returned(block.get("tool_use_id"), output, is_error=is_error, subagent=subagent)

    def _on_result(self, record: Record) -> None:
        self.session_id = text(record.get("session_id")) or self.session_id
        self.data = record.get("structured_output")
        self._count(record)
        for denial in tables(record.get("permission_denials")):
            self.denied(denial.get("tool_name"))
        # An API error has the subtype "success" too, with its message in place of the answer.
        if record.get("is_error") is True or record.get("subtype") != "success":
            self.failed(_failure_of(record))
            self.finished()
        else:
            self.finished(record.get("result"))

    def _count(self, result: Record) -> None:
        """`usage` leaves out subagents, and `modelUsage` includes the runs before a resume."""
        if "model_usage_since_last_result" in result:
            for model, usage in table(result, "model_usage_since_last_result").items():
                self._totals[model] = self._totals.get(model, Spend()) + _model_spend_of(table(usage))
        elif by_model := table(result, "modelUsage"):
            self._totals = {model: _model_spend_of(table(usage)) for model, usage in by_model.items()}
        elif usage := table(result, "usage"):
            self._totals = {None: _spend_of(usage, result.get("total_cost_usd"))}
        self.spent_in_total(dict(self._totals))


def _failure_of(result: Record) -> Failure:
    message = text(result.get("result")) or str(result.get("errors") or result.get("subtype"))
    return classify(message, status=result.get("api_error_status"))


def _spend_of(usage: Record, cost_usd: object = None) -> Spend:
    return spend(
        input_without_cache=usage.get("input_tokens"),
        cache_read=usage.get("cache_read_input_tokens"),
        cache_write=usage.get("cache_creation_input_tokens"),
        output_with_reasoning=usage.get("output_tokens"),
        cost_usd=cost_usd,
    )


def _model_spend_of(usage: Record) -> Spend:
    return spend(
        input_without_cache=usage.get("inputTokens"),
        cache_read=usage.get("cacheReadInputTokens"),
        cache_write=usage.get("cacheCreationInputTokens"),
        output_with_reasoning=usage.get("outputTokens"),
        cost_usd=None if usage.get("costBasis") == "unknown" else usage.get("costUSD"),
    )
