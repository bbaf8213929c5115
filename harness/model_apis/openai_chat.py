"""The OpenAI Chat Completions API, with the liberties that the many servers of it take."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from harness.contract.script import HttpError
from harness.model_apis.api import Overrides
from harness.model_apis.documents import Json, encode, object_in, objects, string
from harness.model_apis.openai import OpenAI, is_openai_model, read_usage, write_usage
from harness.model_apis.pieces import Arguments, CallStart, Piece, Reasoning, Signature, StopReason, Text
from harness.model_apis.reader import Reader
from harness.model_apis.writer import Block, Form, Writer
from harness.parsers._fields import content_text, get_dict, text

REASONING_MEMBERS = ("reasoning_content", "reasoning")
_USAGE_NAMES = ("prompt_tokens", "completion_tokens")
_STOP_NAMES: dict[StopReason, str] = {
    "end": "stop",
    "tool_calls": "tool_calls",
    "length": "length",
    "refusal": "content_filter",
}
_STOP_REASONS: dict[str, StopReason] = {name: reason for reason, name in _STOP_NAMES.items()}
_STOP_REASONS["model_length"] = "length"
_FAILED_STOPS = ("error", "abort", "insufficient_system_resource", "network_error")


@dataclass
class _Call:
    start: CallStart
    fragments: list[str] = field(default_factory=list)

    def is_followed_by(self, id: str, name: str, arguments: str) -> bool:
        """Whether a delta with this call's `index` is of another call: some servers give all calls one index, or none.

        A new id alone does not tell, since others make one up for every delta.
        """
        if name and (name != self.start.name or id not in ("", self.start.id)):
            return True
        may_be_whole = self.fragments and self.fragments[-1].rstrip().endswith("}")
        return bool(may_be_whole and arguments.startswith("{") and object_in("".join(self.fragments)) is not None)


class _Reader(Reader):
    def __init__(self) -> None:
        super().__init__()
        self._by_index: dict[object, _Call] = {}
        self._by_id: dict[tuple[object, str], _Call] = {}
        self._early_id = ""
        """An id that came before its call's name."""

    def read_done(self) -> Iterator[Piece]:
        if self._has_started:
            if not self.may_end:
                yield self._stop("end")
            self.may_end = self.has_ended = True

    def _read(self, document: Json) -> Iterator[Piece]:
        choices = objects(document.get("choices"))
        usage = get_dict(document, "usage") or get_dict(document, "x_groq", "usage")
        for choice in choices:
            if not choice.get("index"):
                yield from self._start(document.get("id"), document.get("model"), document.get("created"))
                yield from self._choice(choice, has_error=bool(document.get("error")))
                usage = usage or get_dict(choice, "usage")
        is_final = self.may_end or not choices
        yield from read_usage(usage, *_USAGE_NAMES, document.get("service_tier"), is_final=is_final)

    def _choice(self, choice: Json, *, has_error: bool) -> Iterator[Piece]:
        is_whole = choice.get("delta") is None and choice.get("message") is not None
        message = choice["message"] if is_whole else choice.get("delta") or {}
        yield from self._content(message)
        for position, entry in enumerate(objects(message.get("tool_calls"))):
            yield from self._call(entry, position if is_whole else entry.get("index"))
        reason = string(choice.get("finish_reason"))
        if choice.get("error"):
            yield from self.read({"error": choice["error"]})
        elif reason in _FAILED_STOPS:
            if not has_error:
                yield HttpError(502, f"The endpoint gave up on its reply, with the reason {reason!r}.", in_stream=True)
        elif is_whole or (reason and not self.may_end):
            self.may_end = True
            yield self._stop(_STOP_REASONS.get(reason, "end"), text(choice.get("stop_reason")))

    def _content(self, message: Json) -> Iterator[Piece]:
        for member in REASONING_MEMBERS:
            if thought := text(message.get(member)):
                yield Reasoning(thought, member)
                break  # Some servers send it under both names.
        yield from map(Signature, objects(message.get("reasoning_details")))
        content = message.get("content")
        for part in objects(content) if isinstance(content, list) else [{"text": content}]:  # Mistral sends parts.
            if thought := content_text(part.get("thinking")):
                yield Reasoning(thought, "")
            if said := string(part.get("text")):
                yield Text(said)
        if refusal := string(message.get("refusal")):
            yield Text(refusal)

    def _call(self, entry: Json, index: object) -> Iterator[Piece]:
        function = entry.get("function") or entry.get("custom") or {}
        id, name = string(entry.get("id")), string(function.get("name"))
        given = function.get("arguments", function.get("input"))
        arguments = encode(given).decode() if isinstance(given, dict) else string(given)
        call = self._by_id.get((index, id)) or self._by_index.get(index)
        if call and id and id == call.start.id and arguments.startswith("{") and arguments == "".join(call.fragments):
            return  # The whole call again, after its deltas.
        if call is None or call.is_followed_by(id, name, arguments):
            if not (name := name or (call.start.name if call else "")):
                if arguments:
                    raise ValueError("a tool call has arguments and no name")
                self._early_id = id
                return
            call = _Call(self._start_call(id or self._early_id, name))
            self._by_index[index] = self._by_index[None] = call
            if call.start.id:
                self._by_id[index, call.start.id] = call
            self._early_id = ""
            yield call.start
        if arguments:
            call.fragments.append(arguments)
            yield Arguments(call.start.index, arguments)
        if extra := get_dict(entry, "extra_content"):
            yield Signature(extra, call.start.index)


class _Writer(Writer):
    last_frame = b"data: [DONE]\n\n"

    def _opening(self) -> list[Json]:
        return []  # The first chunk depends on the first block.

    def _open(self, block: Block) -> Iterator[Json]:
        if block.index == 0:
            yield self._chunk({"role": "assistant", "content": "" if block.kind == "text" else None, "refusal": None})
        if block.kind == "call":
            yield self._chunk({"tool_calls": [{"index": self._calls.index(block)} | _tool_call(block, "")]})

    def _extend(self, block: Block, text: str) -> Iterator[Json]:
        if block.kind == "call":
            yield self._chunk({"tool_calls": [{"index": self._calls.index(block), "function": {"arguments": text}}]})
        else:
            yield self._chunk({"content" if block.kind == "text" else "reasoning_content": text})

    def _close(self, block: Block) -> list[Json]:
        return []

    def _closing(self) -> Iterator[Json]:
        yield self._chunk({}, _STOP_NAMES[self._stop.reason])
        if asks_for_usage(self._request):
            yield self._chunk({}) | {"choices": [], "usage": write_usage(self._usage.spend, *_USAGE_NAMES)}

    def _failing(self, error: HttpError) -> Iterator[Json]:
        yield OpenAIChat().error(error)

    def _keep_alive(self) -> Iterator[Json]:
        yield self._chunk({})

    def _whole(self) -> Json:
        texts = [block.text for block in self._blocks if block.kind == "text"]
        message: Json = {"role": "assistant", "content": "".join(texts) if texts else None, "refusal": None}
        if reasoning := self._reasoning():
            message["reasoning_content"] = reasoning
        if self._calls:
            message["tool_calls"] = [_tool_call(block, block.text) for block in self._calls]
        completion = self._envelope("chat.completion", {"message": message}, _STOP_NAMES[self._stop.reason])
        return completion | {"usage": write_usage(self._usage.spend, *_USAGE_NAMES)}

    def _chunk(self, delta: Json, finish_reason: str | None = None) -> Json:
        return self._envelope("chat.completion.chunk", {"delta": delta}, finish_reason)

    def _envelope(self, kind: str, content: Json, finish_reason: str | None) -> Json:
        return {
            "id": f"chatcmpl-{self._start.id}",
            "object": kind,
            "created": self._start.created,
            "model": self._start.model,
            "choices": [{"index": 0, **content, "logprobs": None, "finish_reason": finish_reason}],
        }


def _tool_call(block: Block, arguments: str) -> Json:
    return {"id": block.id, "type": "function", "function": {"name": block.name, "arguments": arguments}}


def asks_for_usage(body: Json) -> bool:
    """A stream has no usage unless the request asks."""
    return get_dict(body, "stream_options").get("include_usage") is True


def output_limit_member(model: str) -> str:
    """OpenAI refuses the older name for its reasoning models, and many other servers ignore the newer."""
    return "max_completion_tokens" if is_openai_model(model) else "max_tokens"


class OpenAIChat(OpenAI):
    name = "openai-chat"
    call_path = re.compile(r"/chat/completions$")
    reader, writer = _Reader, _Writer

    def target(self, model: str, form: Form, query: str, *, is_call: bool) -> str:
        return "/chat/completions"

    def overridden(self, body: Json, overrides: Overrides) -> Json:
        """A stream always asks for usage."""
        body = super().overridden(body, overrides)
        if body.get("stream"):
            body["stream_options"] = get_dict(body, "stream_options") | {"include_usage": True}
        return body

    def tools(self, body: Json) -> dict[str, Json | None]:
        offered = body.get("tools") or ()
        functions = (tool.get("function") or tool.get("custom") or {"name": tool["type"]} for tool in offered)
        return {function["name"]: function.get("parameters") for function in functions}

    def answer_schema(self, body: Json) -> Json | None:
        match body.get("response_format"):
            case {"json_schema": {"schema": dict(schema)}}:
                return schema
            case {"type": "json_object" | "json_schema"}:
                return {}
        return None

    def _output_limits(self, body: Json, overrides: Overrides) -> list[str]:
        given = [name for name in ("max_tokens", "max_completion_tokens") if body.get(name) is not None]
        return given or [output_limit_member(overrides.model or body["model"])]
