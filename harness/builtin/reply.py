"""What a model sent back, read without trusting its shape. No I/O."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import orjson

from harness.contract.usage import Spend
from harness.parsers._fields import dicts_in, get_dict, spend, text
from harness.parsers._sse import SseReader

Item = dict[str, Any]
"""One entry of a conversation, in the API's own form: a message, reasoning, a call or its result."""


@dataclass(frozen=True)
class Call:
    id: str
    name: str
    arguments: str
    """JSON, if the model got it right."""

    @property
    def input(self) -> dict[str, Any]:
        """The arguments, for display. No tool takes a nested one, and those could be too deep to print."""
        return {name: value for name, value in object_in(self.arguments).items() if not isinstance(value, dict | list)}


@dataclass
class Reply:
    text: str = ""
    calls: list[Call] = field(default_factory=list)
    items: list[Item] = field(default_factory=list)
    """All of it, as it is to be sent back."""
    tokens: int = 0
    """The request and the reply together. 0 if the server did not say."""


def parse_reply(items: Iterable[Item], used_ids: set[str], tokens: int) -> Reply:
    """Keep messages, reasoning and calls. Each call is kept once, under an id that no other has had."""
    reply, seen = Reply(tokens=tokens), set[Call]()
    for item in items:
        if item.get("type") == "message" and (words := _words(item)):
            reply.text = words
            phase = {"phase": item["phase"]} if text(item.get("phase")) else {}
            reply.items.append({"type": "message", "role": "assistant", "content": words, **phase})
        elif item.get("type") == "reasoning" and (sealed := text(item.get("encrypted_content"))):
            reply.items.append({"type": "reasoning", "summary": [], "encrypted_content": sealed})
        elif item.get("type") == "function_call" and (call := _call(item)) not in seen:
            seen.add(call)
            call_id = call.id if call.id and call.id not in used_ids else f"call_{os.urandom(12).hex()}"
            used_ids.add(call_id)
            reply.calls.append(Call(call_id, call.name, call.arguments))
            reply.items.append(
                {"type": "function_call", "call_id": call_id, "name": call.name, "arguments": call.arguments}
            )
    return reply


def events_in(chunks: Iterable[bytes]) -> Iterator[Item]:
    reader = SseReader()
    return (object_in(data) for chunk in chunks for data in reader.feed(chunk))


def spend_in(usage: Item) -> Spend:
    return spend(
        input_with_cache=usage.get("input_tokens"),
        output_with_reasoning=usage.get("output_tokens"),
        cache_read=get_dict(usage, "input_tokens_details").get("cached_tokens"),
        cache_write=get_dict(usage, "input_tokens_details").get("cache_write_tokens"),
        reasoning=get_dict(usage, "output_tokens_details").get("reasoning_tokens"),
    )


def object_in(json: str | bytes) -> dict[str, Any]:
    with suppress(orjson.JSONDecodeError):
        return get_dict(orjson.loads(json))
    return {}


def _call(item: Item) -> Call:
    return Call(*(text(item.get(key)) or "" for key in ("call_id", "name", "arguments")))


def _words(message: Item) -> str:
    return "".join(
        text(part.get("text")) or text(part.get("refusal")) or "" for part in dicts_in(message.get("content"))
    )
