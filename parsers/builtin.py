"""The built-in agent's records, which are Events in all but name."""

from __future__ import annotations

from typing import Any, get_args

from harness.contract.failure import Failure, FailureKind
from harness.parsers._base import Parser
from harness.parsers._fields import JsonObject, get_dict, spend, text


class BuiltinParser(Parser):
    def on_record(self, record: JsonObject) -> None:
        failure = _failure_in(get_dict(record, "failure"))
        match record.get("type"):
            case "started":
                self.started(model=record.get("model"))
            case "text":
                self.said(record.get("text"), delta=True)
            case "tool_call":
                self.called_tool(record.get("call_id"), record.get("tool"), record.get("input"))
            case "tool_result":
                is_error, denied = record.get("is_error") is True, record.get("denied") is True
                self.tool_returned(record.get("call_id"), record.get("text"), is_error=is_error, denied=denied)
            case "usage":
                self._count(get_dict(record, "spend"), record.get("model"))
            case "warning" if failure:
                self.began_message()
                self.is_retrying(failure)
            case "warning":
                self.warned(record.get("text"))
            case "finished":
                if failure:
                    self.failed(failure)
                self.finished(record.get("text"))

    def _count(self, counts: JsonObject, model: object) -> None:
        call = spend(
            input_with_cache=counts.get("tokens_in"),
            output_with_reasoning=counts.get("tokens_out"),
            cache_read=counts.get("cache_read"),
            cache_write=counts.get("cache_write"),
            reasoning=counts.get("reasoning"),
        )
        self.partial |= call.tokens_in is None or call.tokens_out is None
        self.spent(call, model=model)


def _failure_in(fields: JsonObject) -> Failure | None:
    if not fields:
        return None
    kind: Any = fields.get("kind") if fields.get("kind") in get_args(FailureKind) else "agent"
    return Failure(kind, text(fields.get("message")) or "it failed", fields.get("retryable") is True)
