"""Oh My Pi's session events: pi's, with another ending and with tool approvals."""

from __future__ import annotations

import re

from harness.parsers._fields import JsonObject, get_dict
from harness.parsers.pi import PiParser


class OmpParser(PiParser):
    def _is_closing(self, record: JsonObject) -> bool:
        return record.get("type") == "agent_end" and record.get("isTerminal") is not False

    def _is_denial(self, error: str) -> bool:
        return re.match(r'Tool "[^"]+" (requires approval|is blocked by \w+ policy)', error) is not None

    def _on_tool_end(self, record: JsonObject) -> None:
        super()._on_tool_end(record)
        if record.get("toolName") == "task":
            subagents = get_dict(record, "result", "details")
            self._count(get_dict(subagents, "usage"), None)
            self.partial |= "async" in subagents
