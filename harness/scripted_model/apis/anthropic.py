"""The Anthropic Messages API."""

from __future__ import annotations

import re
from collections.abc import Iterator

from harness.contract.script import HttpError
from harness.scripted_model.apis.api import LISTED_MODEL, Api
from harness.scripted_model.exchange import Json, Reply, Request, Tokens, deltas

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


class Anthropic(Api):
    name = "anthropic"
    call_path = re.compile(r"/messages$")
    count_path = re.compile(r"/messages/count_tokens$")

    def tools(self, body: Json) -> dict[str, Json | None]:
        return {tool.get("name") or tool["type"]: tool.get("input_schema") for tool in body.get("tools") or ()}

    def answer_schema(self, body: Json) -> Json | None:
        match body:
            case {"output_config": {"format": {"schema": dict(schema)}}}:
                return schema
            case {"output_format": {"schema": dict(schema)}}:
                return schema
        return None

    def whole(self, request: Request, reply: Reply) -> Json:
        return {
            "id": f"msg_{reply.id}",
            "type": "message",
            "role": "assistant",
            "model": request.model,
            "content": [block for block, _, _ in _blocks(reply)],
            "stop_reason": "tool_use" if reply.call else "max_tokens" if reply.truncated else "end_turn",
            "stop_sequence": None,
            "usage": _opening_usage(reply.tokens) | _closing_usage(reply.tokens),
        }

    def events(self, request: Request, reply: Reply) -> Iterator[Json]:
        message = self.whole(request, reply)
        opening: Json = {"content": [], "stop_reason": None, "usage": _opening_usage(reply.tokens)}
        yield {"type": "message_start", "message": message | opening}
        yield {"type": "ping"}
        for index, (block, blank, pieces) in enumerate(_blocks(reply)):
            yield {"type": "content_block_start", "index": index, "content_block": block | blank}
            for piece in pieces:
                yield {"type": "content_block_delta", "index": index, "delta": piece}
            yield {"type": "content_block_stop", "index": index}
        yield {
            "type": "message_delta",
            "delta": {"stop_reason": message["stop_reason"], "stop_sequence": None},
            "usage": _closing_usage(reply.tokens),
        }
        yield {"type": "message_stop"}

    def error(self, error: HttpError) -> Json:
        general = "api_error" if error.status >= 500 else "invalid_request_error"
        kind = error.code or _ERROR_TYPES.get(error.status, general)
        return {"type": "error", "error": {"type": kind, "message": error.message, **error.details}}

    def model_card(self, name: str) -> Json:
        return {
            "type": "model",
            "id": name,
            "display_name": name,
            "lifecycle": "active",
            "created_at": "1970-01-01T00:00:00Z",
        }

    def model_list(self) -> Json:
        cards = [self.model_card(LISTED_MODEL)]
        return {"data": cards, "has_more": False, "first_id": LISTED_MODEL, "last_id": LISTED_MODEL}


def _blocks(reply: Reply) -> Iterator[tuple[Json, Json, list[Json]]]:
    """Each content block, with the fields that are blank as it starts and the deltas that fill them."""
    if reply.has_text:
        pieces = [{"type": "text_delta", "text": text} for text in deltas(reply.text)]
        yield {"type": "text", "text": reply.text}, {"text": ""}, pieces
    if call := reply.call:
        pieces = [{"type": "input_json_delta", "partial_json": text} for text in deltas(call.arguments_json)]
        yield (
            {"type": "tool_use", "id": f"toolu_{reply.id}", "name": call.name, "input": call.arguments},
            {"input": {}},
            pieces,
        )


def _input_usage(tokens: Tokens) -> Json:
    return {
        "input_tokens": tokens.fresh,
        "cache_creation_input_tokens": tokens.cache_write,
        "cache_read_input_tokens": tokens.cache_read,
    }


def _opening_usage(tokens: Tokens) -> Json:
    return _input_usage(tokens) | {
        "cache_creation": {"ephemeral_5m_input_tokens": tokens.cache_write, "ephemeral_1h_input_tokens": 0},
        "output_tokens": 1,  # A placeholder, as in the real API.
        "service_tier": "standard",
    }


def _closing_usage(tokens: Tokens) -> Json:
    return _input_usage(tokens) | {
        "output_tokens": tokens.output,
        "output_tokens_details": {"thinking_tokens": tokens.reasoning},
    }
