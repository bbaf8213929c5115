"""What Claude Code itself adds to its format: subagents' transcripts, and a refusal on stderr."""

from __future__ import annotations

import glob
from functools import partial
from pathlib import Path

from harness.contract.failure import Failure
from harness.parsers._base import ParseContext
from harness.parsers._fields import JsonObject, get_dict, text
from harness.parsers._logs import LogFollower
from harness.parsers.claude import ClaudeParser, call_spend


class ClaudeCodeParser(ClaudeParser):
    def __init__(self, context: ParseContext) -> None:
        super().__init__(context)
        self._transcripts: dict[str, LogFollower] = {}
        self._awaiting_usage: set[str | None] = set()
        """Subagents' messages. The stream has only a placeholder for their output, until the turn's totals."""

    def on_system(self, record: JsonObject) -> None:
        super().on_system(record)
        if record.get("task_type") == "local_agent" and (task := text(record.get("task_id"))):
            self._transcripts.setdefault(task, LogFollower(partial(self._find_transcript, task)))

    def on_assistant(self, message: JsonObject, subagent: str | None) -> None:
        super().on_assistant(message, subagent)
        if subagent is not None:
            self._awaiting_usage.add(text(message.get("id")))

    def on_stderr(self, line: str) -> None:
        if line.startswith("--dangerously-skip-permissions cannot be used with root"):
            self.failed(Failure("permission", f"{line}. Run as another user, or choose another permission_policy."))

    def follow(self) -> None:
        for transcript in self._transcripts.values():
            for record in transcript.new_records():
                message = get_dict(record, "message")
                if message.get("stop_reason") and (message_id := text(message.get("id"))) in self._awaiting_usage:
                    self._awaiting_usage.remove(message_id)
                    self.count_call(message, call_spend(get_dict(message, "usage")))

    def _find_transcript(self, task: str) -> Path | None:
        name = glob.escape(f"{self.session_id}/subagents/agent-{task}.jsonl")
        return next(self.context.folder("CLAUDE_CONFIG_DIR", ".claude").glob(f"projects/*/{name}"), None)
