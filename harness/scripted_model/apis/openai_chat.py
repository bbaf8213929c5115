"""The OpenAI Chat Completions API."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from harness.scripted_model.apis.openai import OpenAI
from harness.scripted_model.exchange import Json, Reply, Request, Tokens, deltas


class OpenAIChat(OpenAI):
    name = "openai-chat"
    call_path = re.compile(r"/chat/completions$")

    def tools(self, body: Json) -> dict[str, Json | None]:
        functions = (tool.get("function") or {"name": tool["type"]} for tool in body.get("tools") or ())
        return {function["name"]: function.get("parameters") for function in functions}

    def answer_schema(self, body: Json) -> Json | None:
        match body.get("response_format"):
            case {"json_schema": {"schema": dict(schema)}}:
                return schema
            case {"type": "json_object" | "json_schema"}:
                return {}
        return None

    def whole(self, request: Request, reply: Reply) -> Json:
        message: Json = {
            "role": "assistant",
            "content": reply.text if reply.has_text else None,
            "refusal": None,
        }
        if call := reply.call:
            message["tool_calls"] = [_tool_call(reply, call.name, call.arguments_json)]
        return _envelope("chat.completion", request, reply) | {
            "choices": [_choice({"message": message}, _finish_reason(reply))],
            "usage": _usage(reply.tokens),
        }

    def events(self, request: Request, reply: Reply) -> Iterator[Json]:
        chunk = _envelope("chat.completion.chunk", request, reply)
        for delta in _deltas(reply):
            yield chunk | {"choices": [_choice({"delta": delta}, None)]}
        yield chunk | {"choices": [_choice({"delta": {}}, _finish_reason(reply))]}
        match request.body:
            case {"stream_options": {"include_usage": True}}:  # The real API sends none unless asked.
                yield chunk | {"choices": [], "usage": _usage(reply.tokens)}

    def frames(self, events: Iterable[Json]) -> Iterator[str]:
        yield from super().frames(events)
        yield "data: [DONE]\n\n"


def _deltas(reply: Reply) -> Iterator[Json]:
    yield {"role": "assistant", "content": "" if reply.has_text else None, "refusal": None}
    if reply.has_text:
        yield from ({"content": text} for text in deltas(reply.text))
    if call := reply.call:
        yield {"tool_calls": [{"index": 0} | _tool_call(reply, call.name, "")]}
        for text in deltas(call.arguments_json):
            yield {"tool_calls": [{"index": 0, "function": {"arguments": text}}]}


def _envelope(kind: str, request: Request, reply: Reply) -> Json:
    return {"id": f"chatcmpl-{reply.id}", "object": kind, "created": reply.created, "model": request.model}


def _choice(content: Json, finish_reason: str | None) -> Json:
    return {"index": 0, **content, "logprobs": None, "finish_reason": finish_reason}


def _finish_reason(reply: Reply) -> str:
    return "tool_calls" if reply.call else "length" if reply.truncated else "stop"


def _tool_call(reply: Reply, name: str, arguments: str) -> Json:
    return {"id": f"call_{reply.id}", "type": "function", "function": {"name": name, "arguments": arguments}}


def _usage(tokens: Tokens) -> Json:
    return {
        "prompt_tokens": tokens.input,
        "completion_tokens": tokens.output,
        "total_tokens": tokens.input + tokens.output,
        "prompt_tokens_details": {
            "cached_tokens": tokens.cache_read,
            "cache_write_tokens": tokens.cache_write,
        },
        "completion_tokens_details": {"reasoning_tokens": tokens.reasoning},
    }
