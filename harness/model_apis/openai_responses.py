"""The OpenAI Responses API.

A tool inside a namespace is named `namespace.tool`. A custom (freeform) tool takes its text from the
call's `input` argument.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import count

from harness.contract.script import HttpError
from harness.model_apis.documents import Json, encode, object_in, objects, string
from harness.model_apis.errors import read_error
from harness.model_apis.openai import OpenAI, read_usage, write_usage
from harness.model_apis.pieces import Arguments, Piece, Reasoning, StopReason, Text
from harness.model_apis.reader import Reader
from harness.model_apis.writer import Block, Form, Writer
from harness.parsers._fields import content_text, get_dict

_USAGE_NAMES = ("input_tokens", "output_tokens")
_INCOMPLETE: dict[StopReason, str] = {"length": "max_output_tokens", "refusal": "content_filter"}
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
_ID_PREFIXES = {
    "text": "msg",
    "reasoning": "rs",
    "function_call": "fc",
    "custom_tool_call": "ctc",
    "tool_search_call": "tsc",
}
_CALL_TYPES = {"custom": "custom_tool_call", "tool_search": "tool_search_call"}
CALL_ITEMS = {"function_call": "arguments", "custom_tool_call": "input", "tool_search_call": "arguments"}
"""The items by which a model calls a tool of the client's, each with the member that has the arguments."""


class _Reader(Reader):
    """Content comes as deltas, again in each finished item, and again in the response. A server may skip any."""

    def __init__(self) -> None:
        super().__init__()
        self._calls: dict[object, int] = {}
        """By an open item's place in the output, the index of its call."""
        self._streamed: set[object] = set()
        """The open items that have had deltas."""
        self._has_items = False

    def _read(self, document: Json) -> Iterator[Piece]:
        place = document.get("output_index")
        match string(document.get("type")).removeprefix("response."):
            case "output_text.delta" | "refusal.delta":
                yield Text(self._delta(document))
            case "reasoning_summary_text.delta" | "reasoning_text.delta":
                yield Reasoning(self._delta(document))
            case "function_call_arguments.delta" | "custom_tool_call_input.delta" if place in self._calls:
                yield Arguments(self._calls[place], self._delta(document))
            case "output_item.added":
                yield from self._open_call(place, document["item"])
            case "output_item.done":
                self._has_items = True
                yield from self._item(place, document["item"])
            case "created" | "in_progress":
                yield from self._identity(document["response"])
            case "completed" | "incomplete" | "failed" as status:
                yield from self._response(document["response"], status)
                if status == "failed":
                    yield read_error({"error": document["response"].get("error") or "The response failed."})
            case "" if "output" in document:
                yield from self._response(document, document.get("status"))

    def _delta(self, event: Json) -> str:
        self._has_items = True
        self._streamed.add(event.get("output_index"))
        return string(event["delta"])

    def _open_call(self, place: object, item: Json) -> Iterator[Piece]:
        if item["type"] in CALL_ITEMS and item.get("execution") != "server" and place not in self._calls:
            yield (call := self._start_call(item.get("call_id"), called_tool(item)))
            self._calls[place] = call.index

    def _item(self, place: object, item: Json) -> Iterator[Piece]:
        yield from self._open_call(place, item)
        call = self._calls.pop(place, None)
        if place in self._streamed:
            self._streamed.remove(place)
        elif call is not None:
            yield Arguments(call, arguments_of(item))
        elif item["type"] == "message":
            parts = objects(item["content"])
            yield Text("".join(string(part.get("text") or part.get("refusal")) for part in parts))
        elif item["type"] == "reasoning":
            yield Reasoning(reasoning_of(item))

    def _identity(self, response: Json) -> Iterator[Piece]:
        return self._start(response.get("id"), response.get("model"), response.get("created_at"))

    def _response(self, response: Json, status: object) -> Iterator[Piece]:
        self.may_end = self.has_ended = True
        yield from self._identity(response)
        for place, item in enumerate([] if self._has_items else objects(response.get("output"))):
            yield from self._item(place, item)
        yield from read_usage(get_dict(response, "usage"), *_USAGE_NAMES, response.get("service_tier"), is_final=True)
        if status == "incomplete":
            is_filtered = get_dict(response, "incomplete_details").get("reason") == _INCOMPLETE["refusal"]
            yield self._stop("refusal" if is_filtered else "length")
        elif status != "failed":
            yield self._stop("end")


class _Writer(Writer):
    def __init__(self, request: Json, form: Form) -> None:
        super().__init__(request, form)
        self._sequence_numbers = count()

    @cached_property
    def _tools(self) -> dict[str, Json]:
        return offered_tools(self._request)

    def _opening(self) -> Iterator[Json]:
        yield self._event("created", response=self._response())
        yield from self._keep_alive()

    def _open(self, block: Block) -> Iterator[Json]:
        item = self._item(block)
        blank: Json = {"content": [], "summary": [], "arguments": "", "input": ""}
        if item["type"] != "tool_search_call":
            item |= {name: value for name, value in blank.items() if name in item}
        yield self._event("output_item.added", output_index=block.index, item=item | {"status": "in_progress"})
        if block.kind == "text":
            yield self._item_event("content_part.added", block, content_index=0, part=_output_text(""))
        elif block.kind == "reasoning":
            yield self._item_event("reasoning_summary_part.added", block, summary_index=0, part=_summary_text(""))

    def _extend(self, block: Block, text: str) -> Iterator[Json]:
        if block.kind == "text":
            yield self._item_event("output_text.delta", block, content_index=0, delta=text, logprobs=[])
        elif block.kind == "reasoning":
            yield self._item_event("reasoning_summary_text.delta", block, summary_index=0, delta=text)
        elif self._call_type(block) == "function_call":
            yield self._item_event("function_call_arguments.delta", block, delta=text)

    def _close(self, block: Block) -> Iterator[Json]:
        item = self._item(block)
        match item["type"]:
            case "message":
                yield self._item_event("output_text.done", block, content_index=0, text=block.text, logprobs=[])
                yield self._item_event("content_part.done", block, content_index=0, part=item["content"][0])
            case "reasoning":
                yield self._item_event("reasoning_summary_text.done", block, summary_index=0, text=block.text)
                yield self._item_event("reasoning_summary_part.done", block, summary_index=0, part=item["summary"][0])
            case "function_call":
                name, arguments = item["name"], item["arguments"]
                yield self._item_event("function_call_arguments.done", block, name=name, arguments=arguments)
            case "custom_tool_call":  # Its text is known only once the JSON around it is whole.
                yield self._item_event("custom_tool_call_input.delta", block, delta=item["input"])
                yield self._item_event("custom_tool_call_input.done", block, name=item["name"], input=item["input"])
        yield self._event("output_item.done", output_index=block.index, item=item)

    def _closing(self) -> Iterator[Json]:
        response = self._whole()
        yield self._event(response["status"], response=response)

    def _failing(self, error: HttpError) -> Iterator[Json]:
        response = self._response() | _ECHOED | {"id": f"resp_{self._start.id.removeprefix('resp_') or 'failed'}"}
        if not self._start.id:
            yield self._event("created", response=response)
        error = replace(error, code="server_error") if error.status >= 500 and not error.code else error
        yield self._event("failed", response=response | {"status": "failed"} | OpenAIResponses().error(error))

    def _keep_alive(self) -> Iterator[Json]:
        yield self._event("in_progress", response=self._response())

    def _whole(self) -> Json:
        reason = _INCOMPLETE.get(self._stop.reason)
        return self._response() | {
            "status": "incomplete" if reason else "completed",
            "incomplete_details": {"reason": reason} if reason else None,
            "output": [self._item(block) for block in self._blocks],
            "usage": write_usage(self._usage.spend, *_USAGE_NAMES),
        }

    def _response(self) -> Json:
        """The response as it is before any output."""
        return {
            "id": f"resp_{self._start.id}",
            "object": "response",
            "created_at": self._start.created,
            "status": "in_progress",
            "error": None,
            "incomplete_details": None,
            "model": self._start.model,
            "output": [],
            "usage": None,
        } | {key: self._request.get(key, default) for key, default in _ECHOED.items()}

    def _item(self, block: Block) -> Json:
        item: Json = {"id": self._item_id(block), "status": "completed"}
        if block.kind == "text":
            return item | {"type": "message", "role": "assistant", "content": [_output_text(block.text)]}
        if block.kind == "reasoning":
            summary = [_summary_text(block.text)]
            return item | {"type": "reasoning", "summary": summary, "encrypted_content": block.signature}
        item |= {"type": self._call_type(block), "call_id": block.id}
        if item["type"] == "tool_search_call":
            return item | {"execution": "client", "arguments": object_in(block.text) or {}}
        tool = self._tools.get(block.name, {})
        item |= {"namespace": tool["namespace"], "name": tool["name"]} if "namespace" in tool else {"name": block.name}
        if item["type"] == "custom_tool_call":
            return item | {"input": str((object_in(block.text) or {}).get("input", block.text))}
        return item | {"arguments": block.text.strip() or "{}"}

    def _call_type(self, block: Block) -> str:
        return _CALL_TYPES.get(self._tools.get(block.name, {}).get("type", ""), "function_call")

    def _item_id(self, block: Block) -> str:
        kind = self._call_type(block) if block.kind == "call" else block.kind
        return f"{_ID_PREFIXES[kind]}_{self._start.id}{block.index}"

    def _item_event(self, kind: str, block: Block, **members: object) -> Json:
        return self._event(kind, item_id=self._item_id(block), output_index=block.index, **members)

    def _event(self, kind: str, **members: object) -> Json:
        return {"type": f"response.{kind}", **members, "sequence_number": next(self._sequence_numbers)}


def _output_text(text: str) -> Json:
    return {"type": "output_text", "text": text, "annotations": [], "logprobs": []}


def _summary_text(text: str) -> Json:
    return {"type": "summary_text", "text": text}


def offered_tools(body: Json) -> dict[str, Json]:
    """The tools by name. Codex lists them in items of the input for some models, and after a search for tools."""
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


def called_tool(item: Json) -> str:
    name = "tool_search" if item["type"] == "tool_search_call" else string(item["name"])
    return f"{item['namespace']}.{name}" if item.get("namespace") else name


def arguments_of(item: Json) -> str:
    arguments = item.get(CALL_ITEMS[item["type"]])
    return encode(arguments).decode() if isinstance(arguments, dict) else string(arguments)


def reasoning_of(item: Json) -> str:
    return content_text(item.get("content")) or content_text(item.get("summary"))


class OpenAIResponses(OpenAI):
    name = "openai-responses"
    call_path = re.compile(r"/responses$")
    count_path = re.compile(r"/responses/input_tokens$")
    reader, writer = _Reader, _Writer
    _conversation_member = "input"
    _output_limit_member = "max_output_tokens"

    def target(self, model: str, form: Form, query: str, *, is_call: bool) -> str:
        return "/responses" if is_call else "/responses/input_tokens"

    def conversation(self, body: Json) -> list[Json]:
        if isinstance(prompt := body.get("input"), str):
            return [{"role": "user", "content": prompt}]
        return super().conversation(body)

    def tools(self, body: Json) -> dict[str, Json | None]:
        return {name: tool.get("parameters") for name, tool in offered_tools(body).items()}

    def answer_schema(self, body: Json) -> Json | None:
        match body.get("text"):
            case {"format": {"schema": dict(schema)}}:
                return schema
            case {"format": {"type": "json_object"}}:
                return {}
        return None

    def token_count(self, tokens: int) -> Json:
        return {"object": "response.input_tokens", "input_tokens": tokens}

    def adopt_error(self, error: HttpError) -> HttpError:
        return HttpError(error.status, error.message, error.code)

    def adopt_overflow(self, error: HttpError) -> HttpError:
        """Codex knows it only as a failed response, not as an HTTP error."""
        return HttpError(400, error.message, "context_length_exceeded", in_stream=True)
