"""Factory Droid's `stream-json`. Until the last record, tokens are only in the session's settings file."""

from __future__ import annotations

import glob
from pathlib import Path

from harness.contract.failure import Failure
from harness.contract.usage import Spend
from harness.parsers._base import ParseContext, Parser
from harness.parsers._failures import classify
from harness.parsers._fields import Record, content_text, spend, table, text
from harness.parsers._logs import read_json

_ENDED_EARLY = "Exec ended early: insufficient permission"
_NOT_PERMITTED = "is not permitted in this exec session"


class DroidParser(Parser):
    def __init__(self, context: ParseContext) -> None:
        super().__init__(context)
        self._settings_file: Path | None = None
        self._earlier: Spend | None = None if context.spec.resume else Spend()
        """What the session spent before this run, or None if that is unknown."""

    def before_launch(self) -> None:
        if self.context.spec.resume:
            earlier = self._session_total()
            self._earlier = earlier if self._settings_file else None

    def on_record(self, record: Record) -> None:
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
        self._count_up_to(self._session_total())

    def explain_exit(self, exit_code: int) -> Failure:
        if (wanted := self.context.spec.resume) and not (self.session_id or self.stderr_tail):
            return Failure("agent", f"resume: droid has no session {wanted!r}, or is not logged in to Factory")
        return super().explain_exit(exit_code)

    def _on_tool_result(self, record: Record) -> None:
        error = text(table(record, "error").get("message")) or ""
        self.tool_returned(
            record.get("id"),
            error or content_text(record.get("value")),
            is_error=record.get("isError") is True,
            denied=_ENDED_EARLY in error or _NOT_PERMITTED in error,
        )

    def _on_completion(self, record: Record) -> None:
        usage = table(record, "usage")
        total = spend(
            input_without_cache=usage.get("input_tokens"),
            cache_read=usage.get("cache_read_input_tokens"),
            cache_write=usage.get("cache_creation_input_tokens"),
            output_with_reasoning=usage.get("output_tokens"),
        )
        self._count_up_to(total)
        self.finished(record.get("finalText"))

    def _session_total(self) -> Spend:
        """What the session and its subagents have spent, over all its runs."""
        if self._settings_file is None and (session := self.session_id or self.context.spec.resume):
            sessions = self.context.folder("FACTORY_HOME_OVERRIDE", "") / ".factory/sessions"
            self._settings_file = next(sessions.glob(f"*/{glob.escape(session)}.settings.json"), None)
        settings = read_json(self._settings_file) if self._settings_file else {}
        usage = table(settings, "inclusiveTokenUsage") or table(settings, "tokenUsage")
        return spend(
            input_without_cache=usage.get("inputTokens"),
            cache_read=usage.get("cacheReadTokens"),
            cache_write=usage.get("cacheCreationTokens"),
            output_with_reasoning=usage.get("outputTokens"),
        )

    def _count_up_to(self, session_total: Spend) -> None:
        if self._earlier is not None and (own := session_total - self._earlier).tokens > self.meter.total().tokens:
            self.spent_in_total({self._priced_model(): own})

    def _priced_model(self) -> str | None:
        """Droid reports a custom model by its label and position, such as `custom:Mine-0`, which has no price."""
        asked = (self.context.spec.model or "").strip()
        return asked if asked in (self.context.spec.prices or ()) else asked.removeprefix("custom:") or None


def _failure_of(message: str) -> Failure:
    failure = classify(message)
    return Failure("permission", failure.message) if _ENDED_EARLY in message else failure
