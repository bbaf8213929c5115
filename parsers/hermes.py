"""Hermes Agent's session database. It prints only its answer or its error, and then the session's id."""

from __future__ import annotations

from collections import deque
from pathlib import Path

from harness.contract.failure import Failure
from harness.contract.usage import Spend
from harness.parsers._base import ParseContext, Parser
from harness.parsers._failures import MAX_MESSAGE_CHARACTERS, classify
from harness.parsers._fields import Record, spend, table, tables, text
from harness.parsers._framer import decode
from harness.parsers._sqlite import select

_STDOUT_TAIL_LINES = 40
_DENIALS = ("BLOCKED", "Write denied")

# The session that has this run's tag or was resumed, with its subagents and its continuations after compression.
_FAMILY = """
    WITH RECURSIVE family AS (
        SELECT id, model, parent_session_id, started_at FROM sessions WHERE source = ?1 OR ?2 IN (id, title)
        UNION SELECT child.id, child.model, child.parent_session_id, child.started_at
        FROM sessions child JOIN family ON child.parent_session_id = family.id
    )
"""
_ROOT = f"{_FAMILY} SELECT id, model FROM family ORDER BY started_at LIMIT 1"
# The totals in `sessions` leave out side calls.
_USAGE = f"{_FAMILY} SELECT * FROM session_model_usage WHERE session_id IN (SELECT id FROM family)"
_MESSAGES = f"{_FAMILY} SELECT * FROM messages WHERE session_id IN (SELECT id FROM family) AND id > ?3 ORDER BY id"


def source_tag(run_id: str) -> str:
    return f"harness-{run_id}"


class HermesParser(Parser):
    stdout_is_json = False
    type_key = "role"

    def __init__(self, context: ParseContext) -> None:
        super().__init__(context)
        self._identity = (source_tag(context.command.run_id), context.spec.resume)
        self._database: Path | None = None
        self._spent_before: dict[str | None, Spend] = {}
        self._last_message = 0
        self._stdout: deque[str] = deque(maxlen=_STDOUT_TAIL_LINES)
        self._closing_id: str | None = None

    def before_launch(self) -> None:
        if self.context.spec.resume and self._find_session():
            self._spent_before = self._usage()
            self._last_message = max((row["id"] for row in self._select(_MESSAGES, 0)), default=0)

    def on_line(self, line: str) -> None:
        if line.strip():
            self._stdout.append(line[:MAX_MESSAGE_CHARACTERS])

    def on_stderr(self, line: str) -> None:
        if line.startswith("session_id: "):
            self._closing_id = line.removeprefix("session_id: ")

    def follow(self) -> None:
        if not (session := self._find_session()):
            return
        self.started(session["id"], session["model"])
        for row in self._select(_MESSAGES, self._last_message):
            self._last_message = row["id"]
            self._on_message(row, None if row["session_id"] in (session["id"], self._closing_id) else row["session_id"])
        own = {model: total - self._spent_before.get(model, Spend()) for model, total in self._usage().items()}
        self.spent_in_total({model: used for model, used in own.items() if used.tokens})

    def on_exit(self, exit_code: int) -> None:
        if self._closing_id is None or exit_code == -1:
            return
        self.started(self._closing_id)
        if exit_code == 0 and self.answer is None:
            self.failed(self._printed_failure())
        if any(line.startswith("⚠️  Reached maximum iterations") for line in self._stdout):
            self.partial = True  # The call for a closing summary is not recorded.
            self.failed(Failure("limit", "it reached its own limit of turns"))
        self.finished()

    def explain_exit(self, exit_code: int) -> Failure:
        return self._printed_failure()

    def _printed_failure(self) -> Failure:
        complaints = [line for line in (*self._stdout, *self.stderr_tail) if not line.startswith("session_id: ")]
        message = "\n".join(complaints)[-MAX_MESSAGE_CHARACTERS:] or "it ended without an answer"
        return Failure("auth", message.strip()) if "hermes setup" in message else classify(message)

    def _on_message(self, row: Record, subagent: str | None) -> None:
        if row["role"] == "assistant":
            self.thought(row["reasoning"], subagent=subagent)
            self.said(row["content"], subagent=subagent)
            for call in tables(_parsed(f'{{"calls": {row["tool_calls"] or "[]"}}}').get("calls")):
                function = table(call, "function")
                arguments = _parsed(function.get("arguments"))
                self.called_tool(call.get("id"), function.get("name"), arguments, subagent=subagent)
        elif row["role"] == "tool":
            result = _parsed(row["content"])
            error = text(result.get("error")) or ""
            is_error, denied = bool(error or result.get("exit_code")), error.startswith(_DENIALS)
            self.tool_returned(row["tool_call_id"], row["content"], is_error=is_error, denied=denied, subagent=subagent)

    def _find_session(self) -> Record | None:
        """Each profile has a database of its own."""
        home = self.context.folder("HERMES_HOME", ".hermes")
        databases = [self._database] if self._database else [home / "state.db", *home.glob("profiles/*/state.db")]
        for database in databases:
            if sessions := select(database, _ROOT, *self._identity):
                self._database = database
                return sessions[0]
        return None

    def _select(self, query: str, *parameters: object) -> list[Record]:
        return select(self._database, query, *self._identity, *parameters) if self._database else []

    def _usage(self) -> dict[str | None, Spend]:
        totals: dict[str | None, Spend] = {}
        for row in self._select(_USAGE):
            totals[row["model"]] = totals.get(row["model"], Spend()) + spend(
                input_without_cache=row["input_tokens"],
                output_with_reasoning=row["output_tokens"],
                cache_read=row["cache_read_tokens"],
                cache_write=row["cache_write_tokens"],
                reasoning=row["reasoning_tokens"],
            )
        return totals


def _parsed(column: object) -> Record:
    return decode((text(column) or "").encode()) or {}
