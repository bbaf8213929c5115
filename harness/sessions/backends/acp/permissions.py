"""An agent's `session/request_permission`, as an approval or as questions."""

from __future__ import annotations

from collections.abc import Mapping

from harness.parsers._fields import Record, table, tables
from harness.sessions.backends._common import question
from harness.sessions.policy import Decision, ToolKind

KINDS: Mapping[object, ToolKind] = {
    "read": "read",
    "search": "search",
    "edit": "edit",
    "execute": "shell",
    "fetch": "web",
}
CANCELLED = {"outcome": {"outcome": "cancelled"}}


def questions_in(request: Record) -> list[Record]:
    """Qwen lists its questions. Elsewhere, several ways to allow something once are the answers to one."""
    call = table(request, "toolCall")
    if listed := tables(table(call, "_meta").get("qwenQuestions")):
        return [
            question(number, asked.get("question"), (option.get("label") for option in tables(asked.get("options"))))
            for number, asked in enumerate(listed)
        ]
    if len(choices := _options(request, "allow_once")) > 1:
        words = "".join(str(table(item, "content").get("text", "")) for item in tables(call.get("content")))
        return [question(0, words or call.get("title"), (choice.get("name") for choice in choices))]
    return []


def outcome_of(request: Record, decision: Decision) -> Record:
    """An option that would outlast this request is never chosen."""
    options, answers = _options(request, "reject_once" if decision == "reject" else "allow_once"), {}
    if isinstance(decision, Mapping) and "qwenQuestions" in table(request, "toolCall", "_meta"):
        answers = {"answers": dict(decision)}
    elif isinstance(decision, Mapping):
        options = [option for option in options if option.get("name") == decision["0"]]
    return (
        {"outcome": {"outcome": "selected", "optionId": options[0].get("optionId")}, **answers}
        if options
        else CANCELLED
    )


def _options(request: Record, kind: str) -> list[Record]:
    return [option for option in tables(request.get("options")) if option.get("kind") == kind]
