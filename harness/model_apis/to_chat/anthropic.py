"""An Anthropic Messages request -> Chat Completions."""

from __future__ import annotations

from collections.abc import Iterator

from harness.model_apis.anthropic import Anthropic
from harness.model_apis.documents import Json, encode, objects, string
from harness.model_apis.to_chat.messages import Image, Part
from harness.model_apis.to_chat.translation import Translation

_CARRIED = (
    *("model", "stream", "system", "messages", "tools", "tool_choice", "max_tokens", "temperature", "top_p"),
    *("stop_sequences", "thinking", "output_config", "output_format"),
)
_HARMLESS = ("metadata", "cache_control", "context_management", "service_tier")
_TOOL_CHOICES = {"auto": "auto", "any": "required", "none": "none"}
# Claude Code opens its system prompt with this, for Anthropic's servers. It varies, and so would spoil any cache.
_BILLING_HEADER = "x-anthropic-billing-header:"


def translate(request: Json, chat: Translation) -> None:
    chat.leave_out_others(request, (*_CARRIED, *_HARMLESS))
    _add_tools(request, chat)
    system = _parts(request.get("system"), chat)
    chat.messages.add("system", (part for part in system if not str(part).startswith(_BILLING_HEADER)))
    for message in objects(request["messages"]):
        for block in _blocks(message["content"]):
            _add_block(message["role"], block, chat)

    output = request.get("output_config") or {}
    chat.leave_out_others(output, ("effort", "format"))
    chat.set_output_limit(request.get("max_tokens"))
    chat.set_answer_schema(Anthropic().answer_schema(request))
    chat.set(temperature=request.get("temperature"), top_p=request.get("top_p"))
    chat.set(stop=request.get("stop_sequences") or None)
    thinking = request.get("thinking") or {}
    if thinking.get("type") != "disabled":
        chat.set_thinking_budget(thinking.get("budget_tokens"))
        chat.set(reasoning_effort=output.get("effort"))


def _add_tools(request: Json, chat: Translation) -> None:
    for tool in objects(request.get("tools")):
        if "input_schema" in tool:
            chat.add_tool(tool["name"], tool.get("description"), tool["input_schema"], tool.get("strict"))
        else:
            chat.leave_out(f"the provider's own tool `{tool.get('name') or tool['type']}`")
    if choice := request.get("tool_choice"):
        if choice["type"] == "tool":
            chat.require_tool(choice["name"])
        else:
            chat.set(tool_choice=_TOOL_CHOICES[choice["type"]])
        if choice.get("disable_parallel_tool_use"):
            chat.set(parallel_tool_calls=False)


def _add_block(role: str, block: Json, chat: Translation) -> None:
    match block["type"]:
        case "tool_use":
            chat.add_call(block["id"], block["name"], encode(block["input"]).decode())
        case "tool_result":
            failure: list[Part] = ["[The tool failed.]"] if block.get("is_error") else []
            chat.messages.add_result(string(block["tool_use_id"]), [*failure, *_parts(block.get("content"), chat)])
        case "thinking":
            chat.add_reasoning(block["thinking"], block.get("signature"))
        case "redacted_thinking":
            chat.add_reasoning("", block["data"])
        case _:
            chat.messages.add(role, _block_parts(block, chat))


def _blocks(content: object) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else objects(content)


def _parts(content: object, chat: Translation) -> list[Part]:
    return [part for block in _blocks(content) for part in _block_parts(block, chat)]


def _block_parts(block: Json, chat: Translation) -> Iterator[Part]:
    match block["type"], block.get("source"):
        case "text", _:
            yield string(block["text"])
        case "image", {"type": "base64", "media_type": str(media_type), "data": str(data)}:
            yield Image(f"data:{media_type};base64,{data}")
        case "image", {"type": "url", "url": str(url)}:
            yield Image(url)
        case "document", {"type": "text", "data": str(text)}:
            yield text
        case ("document", {"type": "content", "content": content}):
            yield from _parts(content, chat)
        case "search_result", _:
            yield from _parts(block["content"], chat)
        case "tool_reference", _:
            yield f"The tool {chat.chat_name(block['tool_name'])} is ready to use."
        case kind, _:
            yield chat.leave_out(f"content of type `{kind}`")
