"""Factory Droid's `stream-json`. Until the last record, tokens are only in the session's settings file."""

from __future__ import annotations

import glob
from pathlib import Path

from harness.contract.failure import Failure
from harness.contract.usage import Spend
from harness.parsers._base import ParseContext, Parser
from harness.parsers._failures import classify
from harness.parsers._fields import JsonObject, content_text, get_dict, spend, text
from harness.parsers._logs import read_json
from harness.parsers.claude import call_spend

_ENDED_EARLY = "Exec ended early: insufficient permission"
_NOT_PERMITTED = "is not permitted in this exec session"


class DroidParser(Parser):
    def __init__(self, context: ParseContext) -> None:
        super().__init__(context)
        self._settings_file: Path | None = None

    def on_record(self, record: JsonObject) -> None:
        match record.get("type"):
            case "system" if record.get("subtype") == "init":
                self.started(record.get("session_id"), record.get("model"))
            case "message" if record.get("role") == "assistant":
                if _ENDED_EARLY not in (text(record.get("text")) or ""):
                    self.said(record.get("text"))
            case "reasoning":
                self.thought(record.get("text"))
            case "tool_call":
                self.called_tool(record.get("id"), record.get("toolName"), record.get("parameters"))
                self.follow()
            case "tool_result":
                self._on_tool_result(record)
            case "error":
                self.failed(_failure_of(text(record.get("message")) or "it reported an error"))
            case "completion":
                self._on_completion(record)

    def follow(self) -> None:
        if self._settings_file is None and self.session_id:
            sessions = self.context.folder("FACTORY_HOME_OVERRIDE", "") / ".factory/sessions"
            self._settings_file = next(sessions.glob(f"*/{glob.escape(self.session_id)}.settings.json"), None)
        usage = get_dict(read_json(self._settings_file), "inclusiveTokenUsage") if self._settings_file else {}
        total = spend(
            input_without_cache=usage.get("inputTokens"),
            cache_read=usage.get("cacheReadTokens"),
            cache_write=usage.get("cacheCreationTokens"),
            output_with_reasoning=usage.get("outputTokens"),
        )
        self._count(total)

    def _on_tool_result(self, record: JsonObject) -> None:
        error = text(get_dict(record, "error").get("message")) or ""
        self.tool_returned(
            record.get("id"),
            error or content_text(record.get("value")),
            is_error=record.get("isError") is True,
            denied=_ENDED_EARLY in error or _NOT_PERMITTED in error,
        )

    def _on_completion(self, record: JsonObject) -> None:
        self._count(call_spend(get_dict(record, "usage")))
        self.finished(record.get("finalText"))

    def _count(self, total: Spend) -> None:
        """The larger total is the truer: the file lags the stream, and only the file includes subagents."""
        if total.tokens > self.meter.total().tokens:
            self.spent_in_total({self._priced_model(): total})

    def _priced_model(self) -> str | None:
        """Droid reports a custom model by its label and position, such as `custom:Mine-0`, which has no price."""
        return (self.context.spec.model or "").strip().removeprefix("custom:") or None


def _failure_of(message: str) -> Failure:
    return classify(message, kind="permission" if _ENDED_EARLY in message else None)
