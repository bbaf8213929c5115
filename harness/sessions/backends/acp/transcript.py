"""A session's messages, put together from its updates."""

from __future__ import annotations

from typing import Literal

from harness.parsers._fields import JsonObject, get_dict, text
from harness.sessions.backends._common import NOT_A_COMMAND
from harness.sessions.reference import Message

Role = Literal["user", "assistant"]


class Transcript:
    def __init__(self) -> None:
        self._messages: list[tuple[Role, list[str]]] = []
        self._open: tuple[Role, object] | None = None
        """The role and id of the message that the next chunk may continue."""

    def add_prompt(self, prompt: str) -> None:
        self._messages.append(("user", [prompt]))
        self._open = None

    def add_update(self, update: JsonObject) -> None:
        kind, words = update.get("sessionUpdate"), text(get_dict(update, "content").get("text"))
        if "parentToolCallId" in get_dict(update, "_meta"):
            return
        if kind == "tool_call":
            self._open = None
        elif kind in ("user_message_chunk", "agent_message_chunk") and words:
            role: Role = "user" if kind == "user_message_chunk" else "assistant"
            if self._open != (role, update.get("messageId")):
                self._open = role, update.get("messageId")
                self._messages.append((role, []))
            self._messages[-1][1].append(words)

    def messages(self) -> list[Message]:
        return [Message(role, "".join(chunks).removeprefix(NOT_A_COMMAND).strip()) for role, chunks in self._messages]
