"""Claude Code's `stream-json`, which several other CLIs print too.

For one that differs, override the `on_...` method of the record concerned, `totals_of` or `failure_of`.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from harness.contract.failure import Failure, FailureKind
from harness.contract.usage import Spend
from harness.parsers._base import ParseContext, Parser
from harness.parsers._failures import MAX_MESSAGE_CHARACTERS, classify
from harness.parsers._fields import JsonObject, content_text, dicts_in, get_dict, spend, text

# The "model" of a message that the CLI wrote itself, to report an error.
_SYNTHETIC = "<synthetic>"
_ENDINGS: Mapping[str, FailureKind] = {
    "error_max_turns": "limit",
    "error_max_budget_usd": "limit",
    "error_max_structured_output_retries": "invalid-output",
}


class ClaudeParser(Parser):
    def __init__(self, context: ParseContext) -> None:
        super().__init__(context)
        self._totals: dict[str | None, Spend] = {}
        self._streamed: JsonObject = {}
        """The opening of the latest message to arrive in pieces. Each of its blocks comes again, whole."""
        self._uncounted: JsonObject | None = None
        """That message's opening usage, until its closing usage is known."""
        self._denied_calls: set[str | None] = set()
        self._has_background_tasks = False
        self._is_between_turns = False

    def on_record(self, record: JsonObject) -> None:
        match record.get("type"):
            case "stream_event":  # Most records are these, so their way calls no helper.
                # Subagents run side by side, so their pieces interleave. They are taken whole.
                if record.get("parent_tool_use_id") is not None or type(event := record.get("event")) is not dict:
                    return
                if event.get("type") != "content_block_delta":
                    self.on_stream_event(event)
                elif type(delta := event.get("delta")) is dict:
                    if "text" in delta:
                        self.said(delta["text"], delta=True)
                    elif "thinking" in delta:
                        self.thought(delta["thinking"], delta=True)
            case "assistant":
                self.on_assistant(get_dict(record, "message"), text(record.get("parent_tool_use_id")))
            case "user":
                self.on_user(get_dict(record, "message"), text(record.get("parent_tool_use_id")))
            case "system":
                self.on_system(record)
            case "result":
                self.on_result(record)

    def on_exit(self, exit_code: int) -> None:
        self._count_interrupted_call()
        if self._is_between_turns and exit_code == 0:  # It has given up waiting for its background tasks.
            self.completed = True

    def on_system(self, record: JsonObject) -> None:
        match record.get("subtype"):
            case "init":  # It opens every turn, such as the one that a finished background task sets off.
                self.completed = self._is_between_turns = False
                self.started(record.get("session_id"), record.get("model"))
            case "api_retry":
                error = text(record.get("error")) or "an API error"
                self.is_retrying(classify(error, status=record.get("error_status"), otherwise="provider"))
            case "permission_denied":
                self._denied_calls.add(text(record.get("tool_use_id")))
                self.denied(record.get("tool_name"))
            case "background_tasks_changed":
                self._has_background_tasks = bool(dicts_in(record.get("tasks")))

    def on_stream_event(self, event: JsonObject) -> None:
        match event.get("type"):
            case "message_start":
                self._count_interrupted_call()
                self._streamed, self._uncounted = get_dict(event, "message"), get_dict(event, "message", "usage")
                self.began_message()
            case "message_delta":
                closing = {name: value for name, value in get_dict(event, "usage").items() if value is not None}
                self.count_call(self._streamed, call_spend(get_dict(self._streamed, "usage") | closing))
                self._uncounted = None

    def on_assistant(self, message: JsonObject, subagent: str | None) -> None:
        if message.get("model") == _SYNTHETIC:
            return
        is_news = not self._streamed or message.get("id") != self._streamed.get("id")
        for block in dicts_in(message.get("content")):
            match block.get("type"):
                case "text" if is_news:
                    self.said(block.get("text"), subagent=subagent)
                case "thinking" if is_news:
                    self.thought(block.get("thinking"), subagent=subagent)
                case "tool_use":
                    self.called_tool(block.get("id"), block.get("name"), block.get("input"), subagent=subagent)
        if is_news and (usage := get_dict(message, "usage")):
            self.count_call(message, call_spend(usage))

    def on_user(self, message: JsonObject, subagent: str | None) -> None:
        for block in dicts_in(message.get("content")):
            if block.get("type") == "tool_result":
                call_id, output = text(block.get("tool_use_id")), content_text(block.get("content"))
                is_error, denied = block.get("is_error") is True, call_id in self._denied_calls
                self._denied_calls.discard(call_id)
                self.tool_returned(call_id, output, is_error=is_error, denied=denied, subagent=subagent)

    def on_result(self, result: JsonObject) -> None:
        self._count_interrupted_call()
        self.spent_in_total(self.totals_of(result))
        for denial in dicts_in(result.get("permission_denials")):
            self.denied(denial.get("tool_name"))
        if failure := self.failure_of(result):
            self.failed(failure)
            self.finished()
            return
        self.session_id = text(result.get("session_id")) or self.session_id
        self.data = result.get("structured_output", self.data)
        self.finished(result.get("result"))
        self.completed, self._is_between_turns = not self._has_background_tasks, True

    def totals_of(self, result: JsonObject) -> dict[str | None, Spend]:
        """This run's totals so far. `usage` leaves out subagents; `modelUsage` includes the runs before a resume."""
        if "model_usage_since_last_result" in result:
            for model, usage in get_dict(result, "model_usage_since_last_result").items():
                self._totals[model] = self._totals.get(model, Spend()) + _model_spend(get_dict(usage))
            return dict(self._totals)
        is_fresh = self.context.spec.resume is None
        if is_fresh and (by_model := get_dict(result, "modelUsage")):
            return {model: _model_spend(get_dict(usage)) for model, usage in by_model.items()}
        usage = get_dict(result, "usage")
        return {None: call_spend(usage, result.get("total_cost_usd") if is_fresh else None)} if usage else {}

    def failure_of(self, result: JsonObject) -> Failure | None:
        """An API error has the subtype "success" too, with its message in place of the answer."""
        subtype = text(result.get("subtype")) or "no outcome was given"
        if subtype == "success" and result.get("is_error") is not True:
            return None
        errors = result.get("errors")
        listed = "\n".join(filter(None, map(text, errors))) if isinstance(errors, list) else None
        message = text(result.get("result")) or listed or subtype
        if subtype in _ENDINGS:
            return Failure(_ENDINGS[subtype], message[:MAX_MESSAGE_CHARACTERS])
        return classify(message, status=result.get("api_error_status"))

    def count_call(self, message: JsonObject, spent: Spend) -> None:
        self.spent(spent, model=message.get("model"), key=message.get("id"))

    def _count_interrupted_call(self) -> None:
        """Its input was billed. Its output is unknown, since a message opens with a placeholder for that."""
        if self._uncounted:
            self.count_call(self._streamed, replace(call_spend(self._uncounted), tokens_out=None))
            self._uncounted, self.partial = None, True


def call_spend(usage: JsonObject, cost_usd: object = None) -> Spend:
    """A `usage` in the form of Anthropic's Messages API."""
    return spend(
        input_without_cache=usage.get("input_tokens"),
        cache_read=usage.get("cache_read_input_tokens"),
        cache_write=usage.get("cache_creation_input_tokens"),
        output_with_reasoning=usage.get("output_tokens"),
        reasoning=get_dict(usage.get("output_tokens_details")).get("thinking_tokens"),
        cost_usd=cost_usd,
    )


def _model_spend(usage: JsonObject) -> Spend:
    return spend(
        input_without_cache=usage.get("inputTokens"),
        cache_read=usage.get("cacheReadInputTokens"),
        cache_write=usage.get("cacheCreationInputTokens"),
        output_with_reasoning=usage.get("outputTokens"),
        reasoning=usage.get("thinkingTokens"),
        cost_usd=None if usage.get("costBasis") == "unknown" else usage.get("costUSD"),  # It makes up a price.
    )
