"""An OpenAI Responses request -> Chat Completions."""

from __future__ import annotations

from harness.model_apis.documents import Json, encode, object_in, objects, string
from harness.model_apis.openai_responses import (
    CALL_ITEMS,
    OpenAIResponses,
    arguments_of,
    called_tool,
    offered_tools,
    reasoning_of,
)
from harness.model_apis.to_chat.messages import Image, Part
from harness.model_apis.to_chat.translation import Translation

_SAME_IN_CHAT = ("temperature", "top_p", "prompt_cache_key", "service_tier")
_CARRIED = (
    *("model", "stream", "instructions", "input", "tools", "tool_choice", "parallel_tool_calls"),
    *("max_output_tokens", "reasoning", "text", *_SAME_IN_CHAT),
)
_HARMLESS = (
    *("store", "include", "metadata", "client_metadata", "user", "safety_identifier", "stream_options"),
    *("prompt_cache_retention", "prompt_cache_options", "truncation"),
)
_CUSTOM_TOOL_SCHEMA = {
    "type": "object",
    "properties": {"input": {"type": "string", "description": "The tool's whole input, as plain text."}},
    "required": ["input"],
}


def translate(request: Json, chat: Translation) -> None:
    chat.refuse_stored(request, "previous_response_id", "conversation", "prompt")
    chat.leave_out_others(request, (*_CARRIED, *_HARMLESS))
    for name, tool in offered_tools(request).items():
        _add_tool(name, tool, chat)
    _choose_tools(request.get("tool_choice"), chat)
    chat.messages.add("system", [string(request.get("instructions"))])
    items = request["input"]
    for item in [{"role": "user", "content": items}] if isinstance(items, str) else objects(items):
        _add_item(item, chat)

    text = request.get("text") or {}
    answer = text.get("format") or {}
    chat.set_answer_schema(OpenAIResponses().answer_schema(request), answer.get("name", "answer"), answer.get("strict"))
    chat.set_output_limit(request.get("max_output_tokens"))
    chat.set(**{name: request.get(name) for name in _SAME_IN_CHAT})
    chat.set(reasoning_effort=(request.get("reasoning") or {}).get("effort"), verbosity=text.get("verbosity"))
    if request.get("parallel_tool_calls") is False:
        chat.set(parallel_tool_calls=False)


def _add_tool(name: str, tool: Json, chat: Translation) -> None:
    match tool:
        case {"type": "function"} | {"type": "tool_search", "execution": "client"}:
            chat.add_tool(name, tool.get("description"), tool.get("parameters"), tool.get("strict"))
        case {"type": "custom"}:
            description = f"{string(tool.get('description'))}\n\nPass the text as the `input` argument."
            if grammar := (tool.get("format") or {}).get("definition"):
                description += f" It must follow this grammar:\n{grammar}"
            chat.add_tool(name, description.lstrip(), _CUSTOM_TOOL_SCHEMA)
        case _:
            chat.leave_out(f"the provider's own tool `{name}`")


def _choose_tools(choice: object, chat: Translation) -> None:
    match choice:
        case None | "auto" | "none" | "required":
            chat.set(tool_choice=choice)
        case {"type": "function" | "custom"} if isinstance(choice, dict):
            chat.require_tool(called_tool(choice))
        case {"type": "allowed_tools", "mode": mode, "tools": tools}:
            chat.keep_tools([called_tool(tool) for tool in objects(tools) if "name" in tool])
            chat.set(tool_choice=mode)
        case _:
            chat.leave_out("this kind of `tool_choice`")


def _add_item(item: Json, chat: Translation) -> None:
    match item.get("type", "message"):
        case "message":
            chat.messages.add(item["role"], _parts(item["content"], chat))
        case kind if kind in CALL_ITEMS and item.get("execution") != "server":
            chat.add_call(item["call_id"], called_tool(item), _arguments(item))
        case "function_call_output" | "custom_tool_call_output":
            chat.messages.add_result(string(item["call_id"]), _parts(item["output"], chat))
        case "tool_search_output" if item.get("execution") != "server":
            names = ", ".join(map(chat.chat_name, offered_tools(item))) or "none"
            chat.messages.add_result(string(item["call_id"]), [f"Tools found and ready to use: {names}."])
        case "reasoning":
            chat.add_reasoning(reasoning_of(item), item.get("encrypted_content"))
        case "item_reference":
            chat.refuse_stored({"item_reference": item}, "item_reference")
        case "additional_tools":
            pass  # They are among the offered tools.
        case kind:
            chat.leave_out(f"items of type `{kind}`")


def _arguments(call: Json) -> str:
    """Always a JSON object: servers parse earlier calls, so a model's slip would fail every later request."""
    arguments = arguments_of(call)
    if call["type"] == "custom_tool_call":
        return encode({"input": arguments}).decode()
    return arguments if object_in(arguments) is not None else encode({"INVALID_JSON": arguments}).decode()


def _parts(content: object, chat: Translation) -> list[Part]:
    return [content] if isinstance(content, str) else [_part(part, chat) for part in objects(content)]


def _part(part: Json, chat: Translation) -> Part:
    match part["type"]:
        case "input_text" | "output_text" | "text":
            return string(part["text"])
        case "refusal":
            return string(part["refusal"])
        case "input_image" if part.get("image_url"):
            return Image(string(part["image_url"]), part.get("detail"))
        case kind:
            return chat.leave_out(f"content of type `{kind}`")
