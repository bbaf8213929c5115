"""What an agent reports over the Agent Client Protocol, whichever way the messages arrive."""

from __future__ import annotations

import orjson

from harness.contract.failure import Failure
from harness.parsers._base import Parser
from harness.parsers._fields import JsonObject, dicts_in, get_dict, text

_STOP_FAILURES = {
    "max_tokens": Failure("limit", "the model reached its token limit"),
    "max_turn_requests": Failure("limit", "the agent reached its limit of model requests in one turn"),
    "refusal": Failure("agent", "the agent refused to continue"),
    "cancelled": Failure("cancelled", "the agent's turn was cancelled"),
}


class AcpParser(Parser):
    """A subclass unwraps its transport's records, and passes their contents to `on_update` and `on_stop`.

    Usage is left to the subclass too: the protocol marks it unstable, and every agent means something else by it.
    """

    def on_update(self, update: JsonObject) -> None:
        """The `update` of a `session/update` notification."""
        match update.get("sessionUpdate"):
            case "agent_message_chunk":
                self.said(get_dict(update, "content").get("text"), delta=True)
            case "agent_thought_chunk":
                self.thought(get_dict(update, "content").get("text"), delta=True)
            case "tool_call":
                self.called_tool(update.get("toolCallId"), self.tool_name(update), update.get("rawInput"))
                self._on_tool_status(update)
            case "tool_call_update":
                self._on_tool_status(update)

    def on_stop(self, stop_reason: object, answer: object = None) -> None:
        """The end of a turn, with the `stopReason` from the reply to `session/prompt`."""
        if failure := _STOP_FAILURES.get(text(stop_reason) or ""):
            self.failed(failure)
        self.finished(answer)

    def tool_name(self, call: JsonObject) -> str | None:
        """The protocol gives a tool only a kind and a title for people. Agents put its name in `_meta`."""
        return text(call.get("kind")) or text(call.get("title"))

    def _on_tool_status(self, update: JsonObject) -> None:
        if (status := update.get("status")) in ("completed", "failed"):
            self.tool_returned(update.get("toolCallId"), _output_of(update), is_error=status == "failed")


def _output_of(update: JsonObject) -> str | None:
    shown = "".join(text(get_dict(item, "content").get("text")) or "" for item in dicts_in(update.get("content")))
    raw = update.get("rawOutput")
    return shown or (raw if raw is None or isinstance(raw, str) else orjson.dumps(raw).decode())
