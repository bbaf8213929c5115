"""What Codex asks of its client, in the words of a session, and the replies in its own."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from harness.parsers._fields import JsonObject
from harness.sessions.backends._common import labelled_questions
from harness.sessions.policy import QUESTION, Decision, ToolKind


class Ask(NamedTuple):
    tool: str
    kind: ToolKind | None
    input: JsonObject
    result_of: Callable[[Decision], JsonObject]


def translate(method: object, params: JsonObject, item_input: JsonObject) -> Ask | None:
    """None for a request that harness does not take. `item_input` is that of the tool call concerned."""
    match method:
        case "item/commandExecution/requestApproval":
            # Its own guess that a command only reads is for display, and nothing to grant authority on.
            return Ask("command_execution", "shell", _pick(params, "command", "cwd"), _decision)
        case "item/fileChange/requestApproval":
            return Ask("file_change", "edit", item_input | _pick(params, "grantRoot"), _decision)
        case "item/permissions/requestApproval":
            wanted = _pick(params, "permissions")
            return Ask("permissions", None, wanted, lambda said: wanted if said == "once" else {"permissions": {}})
        case "item/tool/requestUserInput":
            return Ask(QUESTION, None, labelled_questions(params, id_key="id"), _answers)
        case "mcpServer/elicitation/request":
            return Ask("mcp_elicitation", None, _pick(params, "serverName", "message", "url"), _action)
    return None


def _pick(params: JsonObject, *names: str) -> JsonObject:
    return {name: params[name] for name in names if params.get(name) is not None}


def _decision(decision: Decision) -> JsonObject:
    return {"decision": "accept" if decision == "once" else "decline"}


def _action(decision: Decision) -> JsonObject:
    return {"action": "accept", "content": {}} if decision == "once" else {"action": "decline"}


def _answers(decision: Decision) -> JsonObject:
    answered = {} if isinstance(decision, str) else decision
    return {"answers": {question: {"answers": [answer]} for question, answer in answered.items()}}
