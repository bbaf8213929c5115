"""The Anthropic Messages API. Its `input_tokens` leaves out cache reads and writes."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from urllib.parse import parse_qs

from harness.contract.script import HttpError
from harness.model_apis.api import Api, Overrides
from harness.model_apis.documents import Json, encode, object_in, objects, string
from harness.model_apis.pieces import Arguments, Piece, Reasoning, StopReason, Text, Usage
from harness.model_apis.reader import Reader
from harness.model_apis.writer import Block, Form, Writer
from harness.parsers._fields import count, get_dict, spend, text
from harness.parsers._meter import paid_tier

_VERSION = "2023-06-01"
_MIN_THINKING_BUDGET = 1024
_ERROR_TYPES = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    504: "timeout_error",
    529: "overloaded_error",
}
_STOP_NAMES: dict[StopReason, str] = {
    "end": "end_turn",
    "tool_calls": "tool_use",
    "length": "max_tokens",
    "refusal": "refusal",
}
_STOP_REASONS: dict[str, StopReason] = {name: reason for reason, name in _STOP_NAMES.items()}
_STOP_REASONS["model_context_window_exceeded"] = "length"
# For each kind of block: the type of its deltas, and their member.
_DELTAS = {
    "text": ("text_delta", "text"),
    "reasoning": ("thinking_delta", "thinking"),
    "call": ("input_json_delta", "partial_json"),
}


class _Reader(Reader):
    def __init__(self) -> None:
        super().__init__()
        self._counts: Json = {}
        self._calls: dict[int, int] = {}
        """By a block's index, that of its call. A tool that the provider runs itself has none."""

    def _read(self, document: Json) -> Iterator[Piece]:
        match document.get("type"):
            case "content_block_delta":
                yield from self._content(document["index"], document["delta"])
            case "content_block_start":
                yield from self._block(document["index"], document["content_block"])
            case "message_start":
                yield from self._start(document["message"].get("id"), document["message"].get("model"))
                yield from self._usage(document["message"], is_final=False)
            case "message_delta":
                yield from self._ending(document["delta"])
                yield from self._usage(document, is_final=True)
            case "message_stop":
                self.may_end = self.has_ended = True
            case "message":
                yield from self._start(document.get("id"), document.get("model"))
                for index, block in enumerate(objects(document["content"])):
                    yield from self._block(index, block)
                yield from self._ending(document)
                yield from self._usage(document, is_final=True)
                self.may_end = self.has_ended = True

    def _block(self, index: int, block: Json) -> Iterator[Piece]:
        if block["type"] == "tool_use":
            yield (call := self._start_call(block["id"], block["name"]))
            self._calls[index] = call.index
            if block.get("input"):
                yield Arguments(call.index, encode(block["input"]).decode())
        else:
            yield from self._content(index, block)

    def _content(self, index: int, content: Json) -> Iterator[Piece]:
        if said := string(content.get("text")):
            yield Text(said)
        elif thought := string(content.get("thinking")):
            yield Reasoning(thought)
        elif index in self._calls and (arguments := string(content.get("partial_json"))):
            yield Arguments(self._calls[index], arguments)

    def _ending(self, holder: Json) -> Iterator[Piece]:
        yield self._stop(_STOP_REASONS.get(string(holder.get("stop_reason")), "end"), text(holder.get("stop_sequence")))

    def _usage(self, holder: Json, *, is_final: bool) -> Iterator[Piece]:
        """A later report leaves out, or gives as null, what has not changed."""
        if reported := get_dict(holder, "usage"):
            self._counts = counts = self._counts | {name: n for name, n in reported.items() if n is not None}
            spent = spend(
                input_without_cache=counts.get("input_tokens"),
                output_with_reasoning=counts.get("output_tokens"),
                cache_read=counts.get("cache_read_input_tokens"),
                cache_write=counts.get("cache_creation_input_tokens"),
                reasoning=get_dict(counts, "output_tokens_details").get("thinking_tokens"),
                cost_usd=counts.get("cost"),
            )
            hour_writes = count(get_dict(counts, "cache_creation").get("ephemeral_1h_input_tokens")) or 0
            is_whole = is_final and None not in (spent.tokens_in, spent.tokens_out)
            yield Usage(spent, is_whole, hour_writes, paid_tier(counts.get("speed")))


class _Writer(Writer):
    def _opening(self) -> Iterator[Json]:
        yield {"type": "message_start", "message": self._message()}
        yield from self._keep_alive()

    def _open(self, block: Block) -> Iterator[Json]:
        content = _content(block)
        blank: Json = {"text": "", "thinking": "", "signature": "", "input": {}}
        content |= {name: value for name, value in blank.items() if name in content}
        yield {"type": "content_block_start", "index": block.index, "content_block": content}

    def _extend(self, block: Block, text: str) -> Iterator[Json]:
        kind, member = _DELTAS[block.kind]
        yield {"type": "content_block_delta", "index": block.index, "delta": {"type": kind, member: text}}

    def _close(self, block: Block) -> Iterator[Json]:
        if block.signature:
            delta = {"type": "signature_delta", "signature": block.signature}
            yield {"type": "content_block_delta", "index": block.index, "delta": delta}
        yield {"type": "content_block_stop", "index": block.index}

    def _closing(self) -> Iterator[Json]:
        yield {"type": "message_delta", "delta": self._ending(), "usage": self._input_usage() | self._output_usage()}
        yield {"type": "message_stop"}

    def _failing(self, error: HttpError) -> Iterator[Json]:
        yield Anthropic().error(error)

    def _keep_alive(self) -> Iterator[Json]:
        yield {"type": "ping"}

    def _whole(self) -> Json:
        message = self._message()
        content = [_content(block) for block in self._blocks]
        return message | self._ending() | {"content": content, "usage": message["usage"] | self._output_usage()}

    def _message(self) -> Json:
        """The message as it is before any content."""
        hour_writes = self._usage.hour_writes
        minute_writes = (self._usage.spend.cache_write or 0) - hour_writes
        usage = self._input_usage() | {
            "cache_creation": {"ephemeral_5m_input_tokens": minute_writes, "ephemeral_1h_input_tokens": hour_writes},
            "output_tokens": 1,  # A placeholder, as in the real API.
            "service_tier": "standard",
        }
        return {
            "id": f"msg_{self._start.id}",
            "type": "message",
            "role": "assistant",
            "model": self._start.model,
            "content": [],
            "stop_reason": None,
            "stop_sequence": None,
            "usage": usage,
        }

    def _ending(self) -> Json:
        if self._stop.reason == "end" and self._stop.sequence:
            return {"stop_reason": "stop_sequence", "stop_sequence": self._stop.sequence}
        return {"stop_reason": _STOP_NAMES[self._stop.reason], "stop_sequence": None}

    def _input_usage(self) -> Json:
        spent = self._usage.spend
        read, written = spent.cache_read or 0, spent.cache_write or 0
        return {
            "input_tokens": max((spent.tokens_in or 0) - read - written, 0),
            "cache_creation_input_tokens": written,
            "cache_read_input_tokens": read,
        }

    def _output_usage(self) -> Json:
        spent = self._usage.spend
        return {
            "output_tokens": spent.tokens_out or 0,
            "output_tokens_details": {"thinking_tokens": spent.reasoning or 0},
        }


def _content(block: Block) -> Json:
    if block.kind == "text":
        return {"type": "text", "text": block.text}
    if block.kind == "reasoning":
        return {"type": "thinking", "thinking": block.text, "signature": block.signature}
    arguments = object_in(block.text.strip() or "{}")
    # The input must be an object. The tool refuses this one, and the model sees why.
    arguments = {"INVALID_JSON": block.text} if arguments is None else arguments
    return {"type": "tool_use", "id": block.id, "name": block.name, "input": arguments}


class Anthropic(Api):
    name = "anthropic"
    call_path = re.compile(r"/messages$")
    count_path = re.compile(r"/messages/count_tokens$")
    reader, writer = _Reader, _Writer
    call_id_prefix = "toolu_"
    _forwarded_headers = ("anthropic-version", "anthropic-beta")

    def key_headers(self, key: str) -> dict[str, str]:
        return {"x-api-key": key}

    def forwarded_headers(self, client_headers: Mapping[str, str]) -> dict[str, str]:
        return {"anthropic-version": _VERSION} | super().forwarded_headers(client_headers)

    def target(self, model: str, form: Form, query: str, *, is_call: bool) -> str:
        path = "/v1/messages" if is_call else "/v1/messages/count_tokens"
        return f"{path}?beta=true" if parse_qs(query).get("beta") == ["true"] else path

    def overridden(self, body: Json, overrides: Overrides) -> Json:
        """A budget for thinking must be below `max_tokens`, so it is lowered with it."""
        body = super().overridden(body, overrides)
        budget = get_dict(body, "thinking").get("budget_tokens")
        if overrides.max_output_tokens and budget and budget > (room := body["max_tokens"] - 1):
            fits = room >= _MIN_THINKING_BUDGET
            body["thinking"] = body["thinking"] | {"budget_tokens": room} if fits else {"type": "disabled"}
        return body

    def tools(self, body: Json) -> dict[str, Json | None]:
        return {tool.get("name") or tool["type"]: tool.get("input_schema") for tool in body.get("tools") or ()}

    def answer_schema(self, body: Json) -> Json | None:
        match body:
            case {"output_config": {"format": {"schema": dict(schema)}}}:
                return schema
            case {"output_format": {"schema": dict(schema)}}:
                return schema
        return None

    def error(self, error: HttpError) -> Json:
        general = "api_error" if error.status >= 500 else "invalid_request_error"
        kind = error.code or _ERROR_TYPES.get(error.status, general)
        return {"type": "error", "error": {"type": kind, "message": error.message, **error.details}}

    def adopt_overflow(self, error: HttpError) -> HttpError:
        return HttpError(400, f"prompt is too long: {error.message}")

    def model_card(self, name: str) -> Json:
        return {
            "type": "model",
            "id": name,
            "display_name": name,
            "lifecycle": "active",
            "created_at": "1970-01-01T00:00:00Z",
        }

    def model_list(self, name: str) -> Json:
        return {"data": [self.model_card(name)], "has_more": False, "first_id": name, "last_id": name}
