"""Oh My Pi's session events: pi's, with another ending and with tool approvals."""

from __future__ import annotations

from harness.parsers._fields import Record
from harness.parsers.pi import PiParser


class OmpParser(PiParser):
    def _is_closing(self, record: Record) -> bool:
        return record.get("type") == "agent_end" and record.get("isTerminal") is not False

    def _is_denial(self, error: str) -> bool:
        return "requires approval" in error
