"""Mistral Vibe's stream, which has no usage and no ending. Those are in its journal and in the export it leaves."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from harness.contract.failure import Failure, FailureKind
from harness.contract.usage import Spend
from harness.parsers._base import ParseContext, Parser
from harness.parsers._failures import classify
from harness.parsers._fields import Record, amount, content_text, spend, table, tables, text
from harness.parsers._logs import LogFollower, read_json

OUTPUT_FOLDER = "output"

_LIMITS = ("turn_limit", "token_limit", "price_limit", "deadline", "length", "context_too_long", "response_too_long")
_STATUSES = {"invalid_api_key": 401, "rate_limit": 429}


class VibeParser(Parser):
    def __init__(self, context: ParseContext) -> None:
        super().__init__(context)
        self._sessions = context.folder("VIBE_HOME", ".vibe") / "logs/session/unified"
        self._segments: dict[Path, LogFollower] = {}

    def before_launch(self) -> None:
        if resumed := self.context.spec.resume:
            for _ in self._new_in_journal(resumed):
                pass

    def on_record(self, record: Record) -> None:
        if self.session_id is None and (session := text(record.get("sessionId"))):
            self.started(session, self._model_of(session))
        match record.get("type"):
            case "message" if record.get("role") == "assistant":
                self.said(content_text(record.get("content")))
            case "reasoning":
                self.thought(record.get("text"))
            case "effect":
                self._on_effect(record.get("id"), table(record, "detail"), table(record, "state"))

    def follow(self) -> None:
        if self.session_id is None:
            return
        self.model = self.model or self._model_of(self.session_id)
        for entry in self._new_in_journal(self.session_id):
            if entry.get("type") == "action_result" and (usage := table(entry, "payload", "result", "result", "usage")):
                self.spent(_spend_of(usage))

    def on_exit(self, exit_code: int) -> None:
        export = read_json(self.context.private_path(OUTPUT_FOLDER) / "export.json")
        if not export:
            return
        self.session_id = self.session_id or text(export.get("session_id"))
        self._count(export)
        for warning in tables(export.get("warnings")):
            self.warned(warning.get("message"))
        if failure := self._wrong_model(table(export, "config")) or _failure_of(export):
            self.failed(failure)
        self.closing_record = {key: value for key, value in export.items() if key != "config"}
        self.finished()

    def _on_effect(self, call_id: object, detail: Record, state: Record) -> None:
        """A tool call and its result, which come together."""
        error = table(state, "error")
        self.called_tool(call_id, detail.get("toolName"), detail.get("input"))
        self.tool_returned(
            call_id,
            state.get("outputText") or error.get("message"),
            is_error=state.get("status") != "completed",
            denied=error.get("code") == "tool_denied",
        )

    def _count(self, export: Record) -> None:
        """The export's own figures leave out subagents, whose figures include earlier runs."""
        subagents = [subagent for subagent in tables(export.get("subagents")) if subagent.get("steps")]
        if subagents and self.context.spec.resume:
            self.partial, subagents = True, []
        totals: dict[str | None, Spend] = {}
        for part in (export, *subagents):
            used = _spend_of(table(part, "usage"), amount(part.get("cost_usd")) or None)  # 0: no prices are set.
            if used.tokens:
                model = text(part.get("model")) or self.model
                totals[model] = totals.get(model, Spend()) + used
        if totals:
            self.spent_in_total(totals)

    def _wrong_model(self, config: Record) -> Failure | None:
        """It takes an unknown alias for no choice at all."""
        wanted = self.context.environment.get("VIBE_ACTIVE_MODEL")
        if not (self.context.spec.model and wanted) or config.get("active_model") != "":
            return None
        known = ", ".join(table(config, "models"))
        return Failure("agent", f"model: mistral-vibe knows no alias {wanted!r} and took its default. It has: {known}")

    def _model_of(self, session: str) -> str | None:
        return text(table(read_json(self._sessions / session / "meta.json"), "config").get("model_name"))

    def _new_in_journal(self, session: str) -> Iterator[Record]:
        for segment in sorted((self._sessions / session / "journal").glob("*.jsonl")):
            yield from self._segments.setdefault(segment, LogFollower(segment.absolute)).new_records()


def _failure_of(export: Record) -> Failure | None:
    outcome, error = text(export.get("outcome")), table(export, "error")
    if outcome == "finished":
        return None
    code, message = text(error.get("code")) or "", text(error.get("message")) or f"it ended with {outcome}"
    if outcome in _LIMITS or code in _LIMITS:
        return Failure("limit", message)
    otherwise: FailureKind = "provider" if code in ("backend_error", "incomplete_stream") else "agent"
    return classify(message, status=_STATUSES.get(code), otherwise=otherwise)


def _spend_of(usage: Record, cost_usd: float | None = None) -> Spend:
    return spend(
        input_with_cache=usage.get("input_tokens"),
        output_with_reasoning=usage.get("output_tokens"),
        cache_read=usage.get("cached_input_tokens"),
        cost_usd=cost_usd,
    )
