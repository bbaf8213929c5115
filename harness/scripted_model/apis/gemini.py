"""The Gemini API."""

from __future__ import annotations

import base64
import re
from collections.abc import Iterator, Mapping
from typing import Any

from harness.contract.script import HttpError
from harness.scripted_model.apis.api import LISTED_MODEL, Api
from harness.scripted_model.exchange import Json, Reply, Request, Tokens, deltas

_ERROR_STATUSES = {
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
    503: "UNAVAILABLE",
    504: "DEADLINE_EXCEEDED",
}


class Gemini(Api):
    name = "gemini"
    call_path = re.compile(r"/models/.+:(generateContent|streamGenerateContent)$")
    count_path = re.compile(r"/models/.+:countTokens$")
    reports_cache_write = False

    def model(self, path: str, body: Json) -> object:
        return path.rpartition("/models/")[2].rpartition(":")[0]

    def is_stream(self, path: str, body: Json) -> bool:
        return path.endswith(":streamGenerateContent")

    def streams_as_array(self, query: Mapping[str, list[str]]) -> bool:
        return query.get("alt") != ["sse"]

    def tools(self, body: Json) -> dict[str, Json | None]:
        return {
            function["name"]: _field(function, "parameters_json_schema") or function.get("parameters")
            for tool in body.get("tools") or ()
            for function in _field(tool, "function_declarations") or ()
        }

    def answer_schema(self, body: Json) -> Json | None:
        config = _field(body, "generation_config") or {}
        if _field(config, "response_mime_type") != "application/json":
            return None
        return _field(config, "response_json_schema") or _field(config, "response_schema") or {}

    def token_count(self, tokens: int) -> Json:
        return {"totalTokens": tokens}

    def whole(self, request: Request, reply: Reply) -> Json:
        return _response(request, reply, _parts(reply, [reply.text]), is_last=True)

    def events(self, request: Request, reply: Reply) -> Iterator[Json]:
        parts = _parts(reply, deltas(reply.text))
        for number, part in enumerate(parts, 1):
            yield _response(request, reply, [part], is_last=number == len(parts))

    def error(self, error: HttpError) -> Json:
        general = "INTERNAL" if error.status >= 500 else "INVALID_ARGUMENT"
        name = error.code or _ERROR_STATUSES.get(error.status, general)
        return {"error": {"code": error.status, "message": error.message, "status": name, **error.details}}

    def model_card(self, name: str) -> Json:
        return {
            "name": f"models/{name}",
            "displayName": name,
            "inputTokenLimit": 1_048_576,
            "outputTokenLimit": 65_536,
            "supportedGenerationMethods": ["generateContent", "countTokens"],
        }

    def model_list(self) -> Json:
        return {"models": [self.model_card(LISTED_MODEL)]}


def _field(message: Json, name: str) -> Any:
    """The API takes a field's name in snake case or in camel case."""
    return message.get(name) or message.get(re.sub("_(.)", lambda letter: letter[1].upper(), name))


def _parts(reply: Reply, texts: list[str]) -> list[Json]:
    parts: list[Json] = [{"text": text} for text in texts if reply.has_text]
    if call := reply.call:
        function_call = {"id": f"call_{reply.id}", "name": call.name, "args": call.arguments}
        signature = base64.b64encode(reply.id.encode()).decode()
        parts.append({"functionCall": function_call, "thoughtSignature": signature})
    return parts


def _response(request: Request, reply: Reply, parts: list[Json], *, is_last: bool) -> Json:
    candidate: Json = {"content": {"role": "model", "parts": parts}, "index": 0}
    usage = {"promptTokenCount": reply.tokens.input, "totalTokenCount": reply.tokens.input}
    if is_last:
        candidate["finishReason"] = "MAX_TOKENS" if reply.truncated else "STOP"
        usage = _usage(reply.tokens)
    return {
        "candidates": [candidate],
        "usageMetadata": usage,
        "modelVersion": request.model,
        "responseId": reply.id,
    }


def _usage(tokens: Tokens) -> Json:
    return {
        "promptTokenCount": tokens.input,
        "cachedContentTokenCount": tokens.cache_read,
        "candidatesTokenCount": tokens.visible,
        "thoughtsTokenCount": tokens.reasoning,
        "totalTokenCount": tokens.input + tokens.output,
    }
