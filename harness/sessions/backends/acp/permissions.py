"""An agent's `session/request_permission`, as an approval or as questions."""

from __future__ import annotations

from collections.abc import Mapping

from harness.parsers._fields import JsonObject, dicts_in, get_dict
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


def questions_in(request: JsonObject) -> list[JsonObject]:
    """Qwen lists its questions. Elsewhere, several ways to allow something once are the answers to one."""
    call = get_dict(request, "toolCall")
    if listed := dicts_in(get_dict(call, "_meta").get("qwenQuestions")):
        return [
            question(number, asked.get("question"), (option.get("label") for option in dicts_in(asked.get("options"))))
            for number, asked in enumerate(listed)
        ]
    if len(choices := _options(request, "allow_once")) > 1:
        words = "".join(str(get_dict(item, "content").get("text", "")) for item in dicts_in(call.get("content")))
        return [question(0, words or call.get("title"), (choice.get("name") for choice in choices))]
    return []


def outcome_of(request: JsonObject, decision: Decision) -> JsonObject:
    """An option that would outlast this request is never chosen."""
    options, answers = _options(request, "reject_once" if decision == "reject" else "allow_once"), {}
    if isinstance(decision, Mapping) and "qwenQuestions" in get_dict(request, "toolCall", "_meta"):
        answers = {"answers": dict(decision)}
    elif isinstance(decision, Mapping):
        options = [option for option in options if option.get("name") == decision["0"]]
    return (
        {"outcome": {"outcome": "selected", "optionId": options[0].get("optionId")}, **answers}
        if options
        else CANCELLED
    )


def _options(request: JsonObject, kind: str) -> list[JsonObject]:
    return [option for option in dicts_in(request.get("options")) if option.get("kind") == kind]
