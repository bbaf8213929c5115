"""The OpenAI Responses API.

A tool inside a namespace is named `namespace.tool`. A custom (freeform) tool takes its text from the
call's `input` argument.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from harness.contract.script import HttpError
from harness.scripted_model.apis.openai import OpenAI
from harness.scripted_model.exchange import Json, Reply, Request, Tokens, ToolCall, deltas

# The settings that a response repeats from its request, with their defaults.
_ECHOED: Json = {
    "instructions": None,
    "max_output_tokens": None,
    "metadata": {},
    "parallel_tool_calls": True,
    "previous_response_id": None,
    "store": True,
    "temperature": 1.0,
    "text": {"format": {"type": "text"}},
    "tool_choice": "auto",
    "tools": [],
    "top_p": 1.0,
    "truncation": "disabled",
}

# For each kind of call: the field that is streamed, and the name of its events.
_STREAMED = {
    "function_call": ("arguments", "response.function_call_arguments"),
    "custom_tool_call": ("input", "response.custom_tool_call_input"),
}


class OpenAIResponses(OpenAI):
    name = "openai-responses"
    call_path = re.compile(r"/responses$")
    count_path = re.compile(r"/responses/input_tokens$")

    def tools(self, body: Json) -> dict[str, Json | None]:
        return {name: tool.get("parameters") for name, tool in _offered(body).items()}

    def answer_schema(self, body: Json) -> Json | None:
        match body.get("text"):
            case {"format": {"schema": dict(schema)}}:
                return schema
            case {"format": {"type": "json_object"}}:
                return {}
        return None

    def token_count(self, tokens: int) -> Json:
        return {"object": "response.input_tokens", "input_tokens": tokens}

    def whole(self, request: Request, reply: Reply) -> Json:
        output = [_message(reply)] if reply.has_text else []
        if reply.call:
            output.append(_call(request, reply, reply.call))
        return {
            "id": f"resp_{reply.id}",
            "object": "response",
            "created_at": reply.created,
            "status": "incomplete" if reply.truncated else "completed",
            "error": None,
            "incomplete_details": {"reason": "max_output_tokens"} if reply.truncated else None,
            "model": request.model,
            "output": output,
            "usage": _usage(reply.tokens),
        } | {key: request.body.get(key, default) for key, default in _ECHOED.items()}

    def events(self, request: Request, reply: Reply) -> Iterator[Json]:
        for number, event in enumerate(_response_events(self.whole(request, reply))):
            yield event | {"sequence_number": number}

    def error_events(self, error: HttpError) -> Iterator[Json]:
        response = {"id": "resp_failed", "object": "response", "status": "in_progress", "output": []}
        yield {"type": "response.created", "response": response, "sequence_number": 0}
        failed = response | {"status": "failed"} | self.error(error)
        yield {"type": "response.failed", "response": failed, "sequence_number": 1}


def _offered(body: Json) -> dict[str, Json]:
    """The tools by name. Codex lists them in items of the input for some models."""
    items = body.get("input")
    tools: dict[str, Json] = {}
    for holder in [body, *items] if isinstance(items, list) else [body]:
        for tool in holder.get("tools") or ():
            name = tool.get("name") or tool["type"]
            if tool.get("type") == "namespace":
                tools |= {f"{name}.{inner['name']}": inner | {"namespace": name} for inner in tool["tools"]}
            else:
                tools[name] = tool
    return tools


def _message(reply: Reply) -> Json:
    return {
        "id": f"msg_{reply.id}",
        "type": "message",
        "status": "completed",
        "role": "assistant",
        "content": [{"type": "output_text", "text": reply.text, "annotations": [], "logprobs": []}],
    }


def _call(request: Request, reply: Reply, call: ToolCall) -> Json:
    tool = _offered(request.body).get(call.name, {})
    item = {"status": "completed", "call_id": f"call_{reply.id}", "name": call.name}
    if "namespace" in tool:
        item |= {"namespace": tool["namespace"], "name": tool["name"]}
    if tool.get("type") == "custom":
        text = str(call.arguments.get("input", call.arguments_json))
        return {"id": f"ctc_{reply.id}", "type": "custom_tool_call", **item, "input": text}
    return {"id": f"fc_{reply.id}", "type": "function_call", **item, "arguments": call.arguments_json}


def _response_events(response: Json) -> Iterator[Json]:
    opening: Json = response | {"status": "in_progress", "output": [], "usage": None}
    yield {"type": "response.created", "response": opening}
    yield {"type": "response.in_progress", "response": opening}
    for index, item in enumerate(response["output"]):
        for event in _message_events(item) if item["type"] == "message" else _call_events(item):
            yield event | {"output_index": index}
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    yield {"type": f"response.{response['status']}", "response": response}


def _message_events(item: Json) -> Iterator[Json]:
    [part] = item["content"]
    place = {"item_id": item["id"], "content_index": 0}
    yield {"type": "response.output_item.added", "item": item | {"status": "in_progress", "content": []}}
    yield {"type": "response.content_part.added", **place, "part": part | {"text": ""}}
    for text in deltas(part["text"]):
        yield {"type": "response.output_text.delta", **place, "delta": text, "logprobs": []}
    yield {"type": "response.output_text.done", **place, "text": part["text"], "logprobs": []}
    yield {"type": "response.content_part.done", **place, "part": part}


def _call_events(item: Json) -> Iterator[Json]:
    field, event = _STREAMED[item["type"]]
    yield {"type": "response.output_item.added", "item": item | {"status": "in_progress", field: ""}}
    for text in deltas(item[field]):
        yield {"type": f"{event}.delta", "item_id": item["id"], "delta": text}
    yield {"type": f"{event}.done", "item_id": item["id"], "name": item["name"], field: item[field]}


def _usage(tokens: Tokens) -> Json:
    return {
        "input_tokens": tokens.input,
        "input_tokens_details": {
            "cached_tokens": tokens.cache_read,
            "cache_write_tokens": tokens.cache_write,
        },
        "output_tokens": tokens.output,
        "output_tokens_details": {"reasoning_tokens": tokens.reasoning},
        "total_tokens": tokens.input + tokens.output,
    }
