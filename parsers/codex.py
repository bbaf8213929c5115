"""Codex's `exec --json`, and the rollout files that hold each call's model and usage."""

from __future__ import annotations

import glob
from collections.abc import Iterator
from itertools import chain

from harness.contract.failure import Failure
from harness.contract.usage import Spend
from harness.parsers._base import ParseContext, Parser
from harness.parsers._failures import classify
from harness.parsers._fields import JsonObject, content_text, get_dict, spend, text
from harness.parsers._logs import LogFollower, skip

# For each kind of item that is a tool call, the fields that make up its input.
_TOOL_INPUTS = {
    "command_execution": ("command",),
    "file_change": ("changes",),
    "web_search": ("query",),
    "collab_tool_call": ("prompt",),
    "mcp_tool_call": (),
}


class CodexParser(Parser):
    def __init__(self, context: ParseContext) -> None:
        super().__init__(context)
        self._rollouts: dict[str, LogFollower] = {}
        """By thread: this run's own, and its subagents'."""
        self._own_turns: set[str | None] = set()
        self._at_own_calls = context.spec.resume is None
        """Whether the thread's rollout has been read past the calls of earlier runs."""
        self._open_items: set[str | None] = set()

    def before_launch(self) -> None:
        if thread := self.context.spec.resume:
            skip(self._calls_in(thread))
            self._at_own_calls = True

    def on_record(self, record: JsonObject) -> None:
        match record.get("type"):
            case "item.started":
                self._open_tool(get_dict(record, "item"))
            case "item.completed":
                self._on_item(get_dict(record, "item"))
            case "thread.started":
                self.started(record.get("thread_id"))
            case "error":  # It gives up only with `turn.failed`.
                self.is_retrying(_failure_of(text(record.get("message")) or "an error"))
            case "turn.failed":
                self.failed(_failure_of(text(get_dict(record, "error").get("message")) or "the turn failed"))
                self.finished()
            case "turn.completed":
                self._count_turn(get_dict(record, "usage"))
                self.finished()

    def follow(self) -> None:
        if self.session_id is None or not self._at_own_calls:
            return
        for call in self._calls_in(self.session_id):
            self.model = text(call.get("model")) or self.model
            self._own_turns.add(text(call.get("turn_id")))
            self._count_call(call)
        read = {self.session_id}
        while self._own_turns and (unread := self._rollouts.keys() - read):  # A rollout may name more subagents.
            read |= unread
            for call in chain.from_iterable(map(self._calls_in, unread)):
                if text(call.get("root_turn_id")) in self._own_turns:
                    self._count_call(call)

    def explain_exit(self, exit_code: int) -> Failure:
        if any(line.startswith("Not inside a trusted directory") for line in self.stderr_tail):
            return Failure("permission", "codex refuses a workdir outside a git repository unless trust_workdir is set")
        return super().explain_exit(exit_code)

    def _on_item(self, item: JsonObject) -> None:
        match item.get("type"):
            case "agent_message":
                self.said(item.get("text"))
            case "reasoning":
                self.thought(item.get("text"))
            case "error":
                self.warned(item.get("message"))
            case str(kind) if kind in _TOOL_INPUTS:
                self._close_tool(item)

    def _open_tool(self, item: JsonObject) -> None:
        kind, item_id = text(item.get("type")), text(item.get("id"))
        if kind in _TOOL_INPUTS and item_id not in self._open_items:
            self._open_items.add(item_id)
            arguments = {name: item.get(name) for name in _TOOL_INPUTS[kind]} or item.get("arguments")
            self.called_tool(item_id, text(item.get("tool")) or kind, arguments)

    def _close_tool(self, item: JsonObject) -> None:
        self._open_tool(item)  # Some items are reported only when they are over.
        self._open_items.discard(text(item.get("id")))
        output = (
            text(item.get("aggregated_output"))
            or text(get_dict(item, "error").get("message"))
            or content_text(get_dict(item, "result").get("content"))
        )
        status = item.get("status")
        self.tool_returned(item.get("id"), output, is_error=status == "failed", denied=status == "declined")
        self._note_subagents(item)

    def _note_subagents(self, item: JsonObject) -> None:
        threads = item.get("receiver_thread_ids")
        for thread in threads if isinstance(threads, list) else [item.get("agent_thread_id")]:
            if isinstance(thread, str):
                self._rollout(thread)

    def _count_turn(self, thread_usage: JsonObject) -> None:
        """The stream's only usage leaves out subagents, and includes the runs before a resume."""
        if self.context.spec.resume is None:
            self.follow()
            self.spent_in_total({None: _spend_of(thread_usage)})
        elif self.session_id and not self._at_own_calls:  # A host ran it. Its turn is the one with this total.
            for call in self._calls_in(self.session_id):
                if _spend_of(get_dict(call, "thread_token_usage")) == _spend_of(thread_usage):
                    self.spent_in_total({text(call.get("model")): _spend_of(get_dict(call, "turn_token_usage"))})

    def _count_call(self, call: JsonObject) -> None:
        self.spent(_spend_of(get_dict(call, "usage")), model=call.get("model"), key=call.get("response_id"))

    def _calls_in(self, thread: str) -> Iterator[JsonObject]:
        """The calls that are new in a thread's rollout, less those that it copied from its parent."""
        for record in self._rollout(thread).new_records():
            payload = get_dict(record, "payload")
            self._note_subagents(get_dict(payload, "item"))
            if record.get("type") == "token_usage_record" and payload.get("thread_id") == thread:
                yield payload

    def _rollout(self, thread: str) -> LogFollower:
        home = self.context.folder("CODEX_HOME", ".codex")
        pattern = f"sessions/*/*/*/rollout-*-{glob.escape(thread)}.jsonl"
        return self._rollouts.setdefault(thread, LogFollower(lambda: next(home.glob(pattern), None)))


def _failure_of(message: str) -> Failure:
    """Where Codex knows the provider's error, it words it for a person and drops the status."""
    failure = classify(message)
    if "hit your usage limit" in message or message.startswith("Quota exceeded"):
        return Failure("rate-limit", failure.message)
    if "experiencing high demand" in message or "model is at capacity" in message:
        return Failure("provider", failure.message, retryable=True)
    if "ran out of room in the model's context window" in message:
        return Failure("limit", failure.message)
    return failure


def _spend_of(usage: JsonObject) -> Spend:
    return spend(
        input_with_cache=usage.get("input_tokens"),
        cache_read=usage.get("cached_input_tokens"),
        cache_write=usage.get("cache_write_input_tokens"),
        output_with_reasoning=usage.get("output_tokens"),
        reasoning=usage.get("reasoning_output_tokens"),
    )
