"""What a turn spent, and why it failed, from the agent's own logs.

The protocol's usage is marked unstable and means something else in every agent, and some agents report an error as
an ordinary answer. So each turn has a ledger: the parser of a run that resumes the session and prints nothing.
A ledger also knows where its agent's server departs from the protocol.
"""

from __future__ import annotations

import os
import time
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import ClassVar, NamedTuple

from harness.contract.checks import invalid
from harness.contract.failure import Failure, FailureKind
from harness.parsers import Parser, classify, copilot, kimi, opencode, pi
from harness.parsers._fields import JsonObject, count, dicts_in, get_dict, text
from harness.parsers._logs import LogFollower, read_json, skip
from harness.parsers._sqlite import select
from harness.parsers.gemini import GeminiParser
from harness.parsers.hermes import HermesParser
from harness.parsers.omp import OmpParser
from harness.parsers.openhands import OpenHandsParser
from harness.parsers.qwen import QwenParser
from harness.parsers.vibe import VibeParser

USAGE_FEATURES = ("tokens", "cost", "budget")

_OPENCODE_MESSAGES = """
    WITH RECURSIVE family(id) AS (
        SELECT ? UNION SELECT session.id FROM session JOIN family ON session.parent_id = family.id
    )
    SELECT id, session_id, data FROM message WHERE session_id IN family AND time_created >= ? ORDER BY id
"""


class TurnEnd(NamedTuple):
    """How a turn ended on the wire."""

    reply: JsonObject
    """Empty after an error."""
    earlier_reply: JsonObject
    """The same process's last reply before it."""
    last_chunk: str
    announced_tokens: int
    """What the turn's chunks said that their calls had used."""
    is_command: bool


class Ledger(Parser):
    lacks: ClassVar[tuple[str, ...]] = ()
    """The features of a session that it cannot have, though other agents with a ledger do."""
    unknown_error: ClassVar[FailureKind] = "agent"
    """The kind of an error in reply to a prompt, if its wording says nothing."""

    def server_variables(self) -> Mapping[str, str]:
        """Variables that hand the server the stored settings that it would not read. It may refuse the spec."""
        return {}

    def corrected(self, params: JsonObject) -> JsonObject:
        """The parameters of an update or a request for permission, as the protocol would have them."""
        return params

    def has_caught_up(self, end: TurnEnd) -> bool:
        """Whether the logs have all of the turn. Some agents write them after they reply."""
        return True

    def cause_of_failure(self, end: TurnEnd) -> Failure | None:
        return self.failure or (None if end.reply else self.retrying)


class ClineLedger(Ledger):
    lacks = USAGE_FEATURES
    unknown_error = "provider"  # It passes on the provider's message without the status.

    def server_variables(self) -> Mapping[str, str]:
        """Its server restores only a sign-in by OAuth. It takes any other provider from its environment."""
        environment = self.context.environment
        data = environment.get("CLINE_DATA_DIR") or self.context.folder("CLINE_DIR", ".cline") / "data"
        stored = read_json(Path(environment.get("CLINE_PROVIDER_SETTINGS_PATH") or f"{data}/settings/providers.json"))
        provider = environment.get("CLINE_PROVIDER") or text(stored.get("lastUsedProvider")) or ""
        settings = get_dict(stored, "providers", provider, "settings")
        if environment.get("CLINE_API_KEY") or not (key := text(settings.get("apiKey"))):
            return {}
        model = environment.get("CLINE_MODEL") or text(settings.get("model")) or ""
        return {"CLINE_PROVIDER": provider, "CLINE_API_KEY": key, "CLINE_MODEL": model}


class CopilotLedger(Ledger, copilot.CopilotParser):
    def follow(self) -> None:
        for record in self._log.new_records():
            data = get_dict(record, "data")
            match record.get("type"):
                case "session.usage_record":
                    self._count(get_dict(data, "usage"))
                case "session.compaction_complete":
                    self._count(get_dict(data, "compactionTokensUsed"))
                case "session.error" if "agentId" not in record:
                    self.failure = copilot._failure_of(data)
                case "assistant.message" if "agentId" not in record:
                    self.failure = None

    def has_caught_up(self, end: TurnEnd) -> bool:
        """Its replies give the total of the process, less any compaction."""
        now, before = (count(get_dict(reply, "usage").get("totalTokens")) or 0 for reply in end[:2])
        awaits_error = end.last_chunk.startswith("Error: ") and self.failure is None
        least = 1 if end.last_chunk.startswith("Compacted ") and end.is_command else now - before
        return self.meter.total().tokens >= least and not awaits_error


class DroidLedger(Ledger):
    lacks = USAGE_FEATURES


class GeminiLedger(Ledger, GeminiParser):
    def before_launch(self) -> None:
        self._began = datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


class HermesLedger(Ledger, HermesParser):
    def cause_of_failure(self, end: TurnEnd) -> Failure | None:
        """A turn that gave up has its error for an answer, and no usage."""
        has_given_up = end.reply.get("stopReason") == "end_turn" and "usage" not in end.reply
        return classify(end.last_chunk or "it gave no answer") if has_given_up and not end.is_command else None


class KimiLedger(Ledger, kimi.KimiParser):
    def before_launch(self) -> None:
        super().before_launch()
        self.completed, self.failure = False, None

    def has_caught_up(self, end: TurnEnd) -> bool:
        return self.completed

    def _new_records(self) -> Iterator[JsonObject]:
        for record in super()._new_records():
            if record.get("type") == "turn.ended" and record.get("agentId") == "main":
                error = get_dict(record, "error")
                self.failure = kimi._failure_of(f"{error.get('code')}: {error.get('message')}") if error else None
                self.completed = True
            yield record


class OmpLedger(Ledger, OmpParser):
    """On the wire a failed call is an ordinary answer. Only its message in the session's file says otherwise."""

    def before_launch(self) -> None:
        self._log = LogFollower(lambda: next(self._files_of(str(self.session_id)), None))
        skip(self._log.new_records())

    def follow(self) -> None:
        for entry in self._log.new_records():
            self._on_message(get_dict(entry, "message"))
        self.failure = pi._failure_of(self._last_reply)

    def has_caught_up(self, end: TurnEnd) -> bool:
        if end.reply.get("stopReason") != "end_turn":
            return True
        return self._last_reply.get("stopReason") not in (None, "toolUse")

    def cause_of_failure(self, end: TurnEnd) -> Failure | None:
        """It takes the error of a full context out of its file again."""
        if self.has_caught_up(end):
            return super().cause_of_failure(end)
        said = classify(end.last_chunk or "it gave no answer")
        return said if said.kind == "limit" or "usage" not in end.reply else None


class OpencodeLedger(Ledger, opencode.OpencodeParser):
    def before_launch(self) -> None:
        self._began = time.time_ns() // 1_000_000

    def follow(self) -> None:
        for row in select(self.shared_database(), _OPENCODE_MESSAGES, self.session_id, self._began):
            message = opencode._message_in(row)
            self.spent(opencode._spend_of(message), model=opencode._model_of(message), key=row["id"])
            if row["session_id"] == self.session_id and text(message.get("role")) == "assistant":
                self.failure = opencode._failure_of(message["error"]) if message.get("error") else None


class KiloLedger(OpencodeLedger, opencode.KiloParser):
    pass


class OpenHandsLedger(Ledger, OpenHandsParser):
    lacks = ("interrupt", "history")

    def server_variables(self) -> Mapping[str, str]:
        """Its server ignores a choice of model, and would begin a new session under an unknown id."""
        stored, wanted = read_json(self.home / "agent_settings.json"), self.context.command.env.get("LLM_MODEL")
        if (model := get_dict(stored, "llm").get("model")) and wanted not in (None, model):
            invalid("model", f"a session of openhands can use only the one in its settings, {model}")
        if self.context.spec.resume and not self._state():
            invalid("resume", f"openhands has no session {self.context.spec.resume!r}")
        return {}

    def before_launch(self) -> None:
        super().before_launch()
        self._waiting: list[JsonObject] = []

    def corrected(self, params: JsonObject) -> JsonObject:
        update = get_dict(params, "update")
        words = text(get_dict(update, "content").get("text")) or ""
        match update.get("sessionUpdate"):
            case "tool_call":
                self._waiting.append(update)
            case "tool_call_update":
                self._waiting.clear()
            case "agent_thought_chunk" if words.startswith("System Prompt:"):
                return {}
            case "agent_message_chunk":  # Each is a whole message. That of its `finish` tool has a heading.
                content = {"type": "text", "text": words.rpartition("Finish with message:\n")[2]}
                return params | {"update": update | {"content": content, "messageId": os.urandom(8).hex()}}
            case None if "options" in params:
                return params | self._request_for_waiting_calls(params)
        return params

    def _request_for_waiting_calls(self, request: JsonObject) -> JsonObject:
        """Its request names no call, and has an option that would approve later calls too, marked as for once."""
        options = [option for option in dicts_in(request.get("options")) if option.get("optionId") != "risk_based"]
        together = get_dict(request, "toolCall") | {"rawInput": {"calls": [c.get("rawInput") for c in self._waiting]}}
        return {"options": options, "toolCall": self._waiting[0] if len(self._waiting) == 1 else together}

    def cause_of_failure(self, end: TurnEnd) -> Failure | None:
        self.on_exit(0)
        return self.failure


class QwenLedger(Ledger, QwenParser):
    def has_caught_up(self, end: TurnEnd) -> bool:
        """It waits for its log before a reply, though not before an error or a cancellation."""
        if end.reply.get("stopReason") == "cancelled":
            return self.meter.total().tokens >= end.announced_tokens
        return bool(end.reply or self.retrying)


class VibeLedger(Ledger, VibeParser):
    pass


LEDGERS: Mapping[str, type[Ledger]] = {
    "cline": ClineLedger,
    "copilot": CopilotLedger,
    "factory-droid": DroidLedger,
    "gemini": GeminiLedger,
    "hermes": HermesLedger,
    "kilo": KiloLedger,
    "kimi-code": KimiLedger,
    "mistral-vibe": VibeLedger,
    "omp": OmpLedger,
    "opencode": OpencodeLedger,
    "openhands": OpenHandsLedger,
    "qwen": QwenLedger,
}
"""By harness, for each agent that is tested on its real binary. One that has none reports no usage."""
