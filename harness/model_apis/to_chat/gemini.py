"""A Gemini request -> Chat Completions."""

from __future__ import annotations

from collections import defaultdict, deque

from harness.model_apis.documents import Json, encode, objects, string
from harness.model_apis.gemini import camel_cased
from harness.model_apis.to_chat.messages import Image, Part
from harness.model_apis.to_chat.translation import Translation

_CARRIED = ("model", "systemInstruction", "contents", "tools", "toolConfig", "generationConfig")
_HARMLESS = ("safetySettings", "labels", "store")
_CHAT_SETTINGS = {
    "temperature": "temperature",
    "topP": "top_p",
    "stopSequences": "stop",
    "seed": "seed",
    "presencePenalty": "presence_penalty",
    "frequencyPenalty": "frequency_penalty",
}
_CARRIED_CONFIG = (
    *("maxOutputTokens", "thinkingConfig", "responseMimeType", "responseSchema", "responseJsonSchema"),
    *_CHAT_SETTINGS,
)
_TOOL_CHOICES = {"ANY": "required", "NONE": "none"}
# What clients send in place of a signature that they do not have.
_NO_SIGNATURE = "skip_thought_signature_validator"
_URL_SAFE_TO_STANDARD = bytes.maketrans(b"-_", b"+/")
_SCHEMA_COUNTS = ("minItems", "maxItems", "minLength", "maxLength", "minProperties", "maxProperties")


def translate(request: Json, chat: Translation) -> None:
    request = camel_cased(request)
    chat.refuse_stored(request, "cachedContent")
    chat.leave_out_others(request, (*_CARRIED, *_HARMLESS))
    _add_tools(request, chat)
    system = (request.get("systemInstruction") or {}).get("parts")
    chat.messages.add("system", [_part(camel_cased(part), chat) for part in objects(system)])
    _add_contents(objects(request["contents"]), chat)
    _configure(camel_cased(request.get("generationConfig")), chat)


def _add_tools(request: Json, chat: Translation) -> None:
    for tool in map(camel_cased, objects(request.get("tools"))):
        for function in map(camel_cased, objects(tool.pop("functionDeclarations", None))):
            schema = function.get("parametersJsonSchema") or _json_schema(function.get("parameters"))
            chat.add_tool(function["name"], function.get("description"), schema)
        for name in tool:
            chat.leave_out(f"the provider's own tool `{name}`")
    calling = camel_cased(camel_cased(request.get("toolConfig")).get("functionCallingConfig"))
    chat.set(tool_choice=_TOOL_CHOICES.get(string(calling.get("mode")).upper()))
    if allowed := calling.get("allowedFunctionNames"):
        chat.keep_tools(allowed)


def _add_contents(contents: list[Json], chat: Translation) -> None:
    """Ids are optional in this API. Without one, a result is for the oldest unanswered call of that tool."""
    unanswered: dict[str, deque[str]] = defaultdict(deque)
    for turn, content in enumerate(contents):
        role = "assistant" if content.get("role") == "model" else "user"
        for position, part in enumerate(map(camel_cased, objects(content.get("parts")))):
            signature = part.pop("thoughtSignature", None)
            signature = None if signature == _NO_SIGNATURE else signature
            if signature or part.get("thought"):
                chat.add_reasoning(part.pop("text", None) if part.pop("thought", None) else None, signature)
            if call := part.get("functionCall"):
                id = call.get("id") or f"call_{turn}_{position}"
                unanswered[call["name"]].append(id)
                chat.add_call(id, call["name"], encode(call.get("args") or {}).decode())
            elif result := part.get("functionResponse"):
                waiting = unanswered[result["name"]]
                id = result.get("id") if result.get("id") in waiting or not waiting else waiting[0]
                if waiting:
                    waiting.remove(id)
                chat.messages.add_result(string(id), _result_parts(result, chat))
            elif part:
                chat.messages.add(role, [_part(part, chat)])


def _result_parts(result: Json, chat: Translation) -> list[Part]:
    response = result.get("response") or {}
    is_plain = list(response) == ["output"] and isinstance(response["output"], str)
    media = [_part(camel_cased(part), chat) for part in objects(result.get("parts"))]
    return [response["output"] if is_plain else encode(response).decode(), *media]


def _part(part: Json, chat: Translation) -> Part:
    if "text" in part:
        return string(part["text"])
    media = camel_cased(part.get("inlineData") or part.get("fileData"))
    kind = string(media.get("mimeType"))
    if kind.startswith("image/") and "data" in media:
        return Image(f"data:{kind};base64,{media['data'].encode().translate(_URL_SAFE_TO_STANDARD).decode()}")
    if kind.startswith("image/") and media["fileUri"].startswith(("http://", "https://")):
        return Image(media["fileUri"])
    return chat.leave_out(f"content of type `{kind or ', '.join(part)}`")


def _configure(config: Json, chat: Translation) -> None:
    # Gemini CLI sends `topK` with every call, as the default for Google's models, and OpenAI refuses it.
    harmless = ("topK", "candidateCount") if config.get("candidateCount") == 1 else ("topK",)
    chat.leave_out_others(config, (*_CARRIED_CONFIG, *harmless))
    chat.set(**{chat_name: config.get(name) for name, chat_name in _CHAT_SETTINGS.items()})
    chat.set_output_limit(config.get("maxOutputTokens"))
    if (kind := config.get("responseMimeType") or "text/plain") == "application/json":
        chat.set_answer_schema(config.get("responseJsonSchema") or _json_schema(config.get("responseSchema")))
    elif kind != "text/plain":
        chat.leave_out(f"an answer of type `{kind}`")
    thinking = camel_cased(config.get("thinkingConfig"))
    chat.set_thinking_budget(thinking.get("thinkingBudget"))
    if (level := string(thinking.get("thinkingLevel")).lower()) in ("minimal", "low", "medium", "high"):
        chat.set(reasoning_effort=level)


def _json_schema(openapi: Json | None) -> Json:
    """Gemini's own schemas have types in capitals, `nullable`, and counts as strings."""
    schema = camel_cased(openapi)
    schema.pop("propertyOrdering", None)
    is_nullable = schema.pop("nullable", False)
    if isinstance(kind := schema.get("type"), str):
        schema["type"] = [kind.lower(), "null"] if is_nullable else kind.lower()
    if "properties" in schema:
        schema["properties"] = {name: _json_schema(inner) for name, inner in schema["properties"].items()}
    if "items" in schema:
        schema["items"] = _json_schema(schema["items"])
    if "anyOf" in schema:
        schema["anyOf"] = [*map(_json_schema, schema["anyOf"]), *([{"type": "null"}] if is_nullable else [])]
    return schema | {name: int(schema[name]) for name in _SCHEMA_COUNTS if name in schema}
