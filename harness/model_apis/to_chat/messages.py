"""A conversation as Chat messages that the strictest servers take.

There is one system message, and it is first. Later instructions are sent as the user's, where they stand. No two user
or assistant messages are adjacent. Tool results come straight after their calls, so what the user says in between
waits until after them, as do the images of the results, which a tool message cannot hold. Content is a string unless
it has images.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from harness.model_apis.documents import Json
from harness.model_apis.openai_chat import REASONING_MEMBERS
from harness.model_apis.signatures import unpack

_SEPARATOR = "\n\n"


class Image(NamedTuple):
    url: str
    detail: str | None = None


Part = str | Image


@dataclass
class _AssistantTurn:
    texts: list[str] = field(default_factory=list)
    calls: list[Json] = field(default_factory=list)
    reasoning: list[str] = field(default_factory=list)
    signed: Json = field(default_factory=dict)

    def message(self) -> Json:
        message: Json = {"role": "assistant", "content": _SEPARATOR.join(self.texts)}
        reasoning = self.signed.get("reasoning") or "".join(self.reasoning)
        if reasoning and (member := self.signed.get("member", "reasoning_content")) in REASONING_MEMBERS:
            message[member] = reasoning
        if details := self.signed.get("details"):
            message["reasoning_details"] = details
        for call in self.calls:
            if extra := self.signed.get("calls", {}).get(call["id"]):
                call["extra_content"] = extra
        return message | {"tool_calls": self.calls} if self.calls else message


class Messages:
    def __init__(self) -> None:
        self.system: list[str] = []
        self.call_ids: set[str] = set()
        self._done: list[Json] = []
        self._user: list[Part] = []
        self._assistant: _AssistantTurn | None = None

    def add(self, role: str, parts: Iterable[Part]) -> None:
        """Raises `ValueError` for an unknown role."""
        if role not in ("system", "developer", "user", "assistant"):
            raise ValueError(f"{role!r} is no role")
        is_leading = not (self._done or self._user or self._assistant)
        for part in filter(None, parts):
            if role == "assistant" and isinstance(part, str):
                self._assistant_turn().texts.append(part)
            elif role != "user" and is_leading and isinstance(part, str):
                self.system.append(part)
            else:
                self._end_assistant_turn()
                self._user.append(part)

    def add_reasoning(self, text: str, signature: str) -> bool:
        """False if it is left out because another provider signed it."""
        state = unpack(signature) if signature else {}
        if state is not None:
            turn = self._assistant_turn()
            turn.reasoning.append(text)
            turn.signed |= state
        return state is not None

    def add_call(self, id: str, name: str, arguments: str) -> None:
        self.call_ids.add(id)
        call = {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}
        self._assistant_turn().calls.append(call)

    def add_result(self, call_id: str, parts: list[Part]) -> None:
        self._end_assistant_turn()
        texts = [part for part in parts if isinstance(part, str)]
        if images := [part for part in parts if isinstance(part, Image)]:
            texts.append("[The images are in the next user message.]")
            self._user += [f"[The images from tool call {call_id}:]", *images]
        self._done.append({"role": "tool", "tool_call_id": call_id, "content": _SEPARATOR.join(texts)})

    def finish(self) -> list[Json]:
        self._end_assistant_turn()
        self._end_user_turn()
        system = [{"role": "system", "content": _SEPARATOR.join(self.system)}] if self.system else []
        return system + self._done

    def _assistant_turn(self) -> _AssistantTurn:
        self._assistant = self._assistant or _AssistantTurn()
        return self._assistant

    def _end_assistant_turn(self) -> None:
        turn, self._assistant = self._assistant, None
        if turn and (turn.texts or turn.calls):  # Servers refuse a message with neither.
            self._end_user_turn()
            self._done.append(turn.message())

    def _end_user_turn(self) -> None:
        parts, self._user = self._user, []
        texts = [part for part in parts if isinstance(part, str)]
        if parts:
            content = _SEPARATOR.join(texts) if len(texts) == len(parts) else list(map(_content_part, parts))
            self._done.append({"role": "user", "content": content})


def _content_part(part: Part) -> Json:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    detail = {"detail": part.detail} if part.detail in ("low", "high") else {}
    return {"type": "image_url", "image_url": {"url": part.url, **detail}}
