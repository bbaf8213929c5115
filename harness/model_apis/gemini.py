"""The Gemini API. Its `candidatesTokenCount` leaves out thoughts, and it leaves out any count that is 0."""

from __future__ import annotations

import re
from collections.abc import Iterator
from urllib.parse import parse_qs, quote

from harness.contract.script import HttpError
from harness.model_apis.api import Api, Overrides
from harness.model_apis.documents import Json, encode, object_in, objects, string
from harness.model_apis.pieces import Arguments, Piece, Reasoning, StopReason, Text, Usage
from harness.model_apis.reader import Reader
from harness.model_apis.signatures import pack
from harness.model_apis.writer import Block, Form, Writer
from harness.parsers._fields import count, get_dict, spend

_ERROR_STATUSES = {
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
    503: "UNAVAILABLE",
    504: "DEADLINE_EXCEEDED",
}
_STOP_NAMES: dict[StopReason, str] = {"end": "STOP", "tool_calls": "STOP", "length": "MAX_TOKENS", "refusal": "SAFETY"}
_METHODS = {"whole": "generateContent", "array": "streamGenerateContent", "events": "streamGenerateContent?alt=sse"}
_REFUSALS = ("SAFETY", "RECITATION", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII")


class _Reader(Reader):
    def _read(self, document: Json) -> Iterator[Piece]:
        yield from self._start(document.get("responseId"), document.get("modelVersion"))
        for candidate in objects(document.get("candidates")):
            if not candidate.get("index"):
                yield from self._candidate(candidate)
        if get_dict(document, "promptFeedback").get("blockReason"):
            self.may_end = True
            yield self._stop("refusal")
        counts = get_dict(document, "usageMetadata")
        if (prompt := count(counts.get("promptTokenCount"))) is not None:
            spent = spend(
                input_with_cache=prompt + (count(counts.get("toolUsePromptTokenCount")) or 0),
                output_without_reasoning=counts.get("candidatesTokenCount") or 0,
                cache_read=counts.get("cachedContentTokenCount") or 0,
                reasoning=counts.get("thoughtsTokenCount") or 0,
            )
            yield Usage(spent, is_final=self.may_end)

    def _candidate(self, candidate: Json) -> Iterator[Piece]:
        for part in objects(get_dict(candidate, "content").get("parts")):
            if said := string(part.get("text")):
                yield Reasoning(said) if part.get("thought") else Text(said)
            elif function := part.get("functionCall"):
                yield (call := self._start_call(function.get("id"), function["name"]))
                yield Arguments(call.index, encode(function.get("args") or {}).decode())
        if reason := string(candidate.get("finishReason")):
            self.may_end = True
            yield self._stop("length" if reason == "MAX_TOKENS" else "refusal" if reason in _REFUSALS else "end")


class _Writer(Writer):
    """A call's arguments are an object and cannot be streamed, so all calls go in the last event."""

    def _opening(self) -> list[Json]:
        return []

    def _open(self, block: Block) -> list[Json]:
        return []

    def _extend(self, block: Block, text: str) -> list[Json]:
        return [] if block.kind == "call" else [self._partial(_text_part(block, text))]

    def _close(self, block: Block) -> list[Json]:
        return []

    def _sign(self) -> Iterator[Json]:
        return iter(())  # The first call carries the signature.

    def _closing(self) -> list[Json]:
        return [self._last([])]

    def _failing(self, error: HttpError) -> list[Json]:
        return [Gemini().error(error)]

    def _frame(self, event: Json) -> bytes:
        """An error is bare JSON. Google's JavaScript SDK skips one that is an event, and the reply seems finished."""
        return encode(event) + b"\n" if "error" in event else super()._frame(event)

    def _keep_alive(self) -> list[Json]:
        return [self._partial({"text": ""})]

    def _whole(self) -> Json:
        return self._last([_text_part(block, block.text) for block in self._blocks if block.kind != "call"])

    def _partial(self, part: Json) -> Json:
        """With usage only if it is known this early: clients take the latest count for the size of the context."""
        tokens = self._usage.spend.tokens_in
        usage = {"usageMetadata": {"promptTokenCount": tokens, "totalTokenCount": tokens}} if tokens else {}
        return self._response([part], {}) | usage

    def _last(self, parts: list[Json]) -> Json:
        reason, calls = _STOP_NAMES[self._stop.reason], self._call_parts()
        if calls is None and reason == "STOP":
            reason = "MALFORMED_FUNCTION_CALL"
        spent = self._usage.spend
        usage = {
            "promptTokenCount": spent.tokens_in or 0,
            "cachedContentTokenCount": spent.cache_read or 0,
            "candidatesTokenCount": max((spent.tokens_out or 0) - (spent.reasoning or 0), 0),
            "thoughtsTokenCount": spent.reasoning or 0,
            "totalTokenCount": spent.tokens,
        }
        parts = [*parts, *(calls or ())] or [{"text": ""}]
        return self._response(parts, {"finishReason": reason}) | {"usageMetadata": usage}

    def _call_parts(self) -> list[Json] | None:
        """None if any call's arguments are no JSON object."""
        calls = [{"id": c.id, "name": c.name, "args": object_in(c.text.strip() or "{}")} for c in self._calls]
        if any(call["args"] is None for call in calls):
            return None
        parts: list[Json] = [{"functionCall": call} for call in calls]
        if parts:  # Gemini CLI keeps no thoughts in its history, so they go in the signature too.
            state = {"member": self._reasoning_member, "reasoning": self._reasoning()}
            parts[0]["thoughtSignature"] = pack(state | self._signed_state())
        return parts

    def _response(self, parts: list[Json], ending: Json) -> Json:
        return {
            "candidates": [{"content": {"role": "model", "parts": parts}, "index": 0} | ending],
            "modelVersion": self._start.model,
            "responseId": self._start.id,
        }


def _text_part(block: Block, text: str) -> Json:
    return {"text": text, "thought": True} if block.kind == "reasoning" else {"text": text}


def camel_cased(message: Json | None) -> Json:
    """The API takes a member's name in snake case or in camel case."""
    return {_camel_case(name) if "_" in name else name: value for name, value in (message or {}).items()}


def _camel_case(name: str) -> str:
    return re.sub("_(.)", lambda letter: letter[1].upper(), name)


class Gemini(Api):
    name = "gemini"
    call_path = re.compile(r"/models/.+:(generateContent|streamGenerateContent)$")
    count_path = re.compile(r"/models/.+:countTokens$")
    reader, writer = _Reader, _Writer
    reports_cache_write = False
    _conversation_member = "contents"

    def key_headers(self, key: str) -> dict[str, str]:
        return {"x-goog-api-key": key}

    def model(self, path: str, body: Json) -> str:
        return path.rpartition("/models/")[2].rpartition(":")[0]

    def form(self, path: str, query: str, body: Json) -> Form:
        if not path.endswith(":streamGenerateContent"):
            return "whole"
        return "events" if parse_qs(query).get("alt") == ["sse"] else "array"

    def target(self, model: str, form: Form, query: str, *, is_call: bool) -> str:
        name = quote(model.removeprefix("models/"), safe="", errors="replace")
        return f"/v1beta/models/{name}:{_METHODS[form] if is_call else 'countTokens'}"

    def overridden(self, body: Json, overrides: Overrides) -> Json:
        """The model is in the path, but a body may repeat it, and a token count may wrap a whole request."""
        request = camel_cased(body)
        changed = dict(request)
        if "generateContentRequest" in request:
            changed["generateContentRequest"] = self.overridden(request["generateContentRequest"], overrides)
        if overrides.model and "model" in request:
            changed["model"] = f"models/{overrides.model.removeprefix('models/')}"
        config = camel_cased(request.get("generationConfig"))
        limit = overrides.output_limit(config.get("maxOutputTokens"))
        for name, value in (("maxOutputTokens", limit), ("temperature", overrides.temperature)):
            if value not in (None, config.get(name)):
                changed["generationConfig"] = config = config | {name: value}
        return body if changed == request else changed

    def tools(self, body: Json) -> dict[str, Json | None]:
        return {
            function["name"]: function.get("parametersJsonSchema") or function.get("parameters")
            for tool in body.get("tools") or ()
            for function in map(camel_cased, camel_cased(tool).get("functionDeclarations") or ())
        }

    def answer_schema(self, body: Json) -> Json | None:
        config = camel_cased(camel_cased(body).get("generationConfig"))
        if config.get("responseMimeType") != "application/json":
            return None
        return config.get("responseJsonSchema") or config.get("responseSchema") or {}

    def token_count(self, tokens: int) -> Json:
        return {"totalTokens": tokens}

    def error(self, error: HttpError) -> Json:
        general = "INTERNAL" if error.status >= 500 else "INVALID_ARGUMENT"
        name = error.code or _ERROR_STATUSES.get(error.status, general)
        return {"error": {"code": error.status, "message": error.message, "status": name, **error.details}}

    def adopt_overflow(self, error: HttpError) -> HttpError:
        return HttpError(400, f"The input token count exceeds the maximum number of tokens allowed: {error.message}")

    def model_card(self, name: str) -> Json:
        return {
            "name": f"models/{name}",
            "displayName": name,
            "inputTokenLimit": 1_048_576,
            "outputTokenLimit": 65_536,
            "supportedGenerationMethods": ["generateContent", "countTokens"],
        }

    def model_list(self, name: str) -> Json:
        return {"models": [self.model_card(name)]}
