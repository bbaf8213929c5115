"""One conversation in each API, shaped like those of Claude Code, Codex and Gemini CLI."""

from tests.scripted_model.clients import ANTHROPIC, GEMINI, RESPONSES

SCHEMA = {"type": "object", "properties": {"a": {"type": "integer"}}, "required": ["a"]}
PNG = "iVBORw0KGgo+/A=="
_CACHED = {"cache_control": {"type": "ephemeral"}}

CONVERSATIONS = {
    ANTHROPIC: {
        "system": [
            {"type": "text", "text": "x-anthropic-billing-header: cc_version=2.1.358.6d8; cc_entrypoint=sdk-cli;"},
            {"type": "text", "text": "Be brief.", **_CACHED},
            {"type": "text", "text": "Be right.", **_CACHED},
        ],
        "messages": [
            {"role": "user", "content": [{"type": "text", "text": "Context."}, {"type": "text", "text": "Look."}]},
            {
                "role": "assistant",
                "content": [
                    {"type": "text", "text": "Looking."},
                    {"type": "tool_use", "id": "one", "name": "sh", "input": {"a": 1}},
                    {"type": "tool_use", "id": "two", "name": "sh", "input": {"a": 2}},
                ],
            },
            {
                "role": "user",
                "content": [
                    {
                        "type": "tool_result",
                        "tool_use_id": "one",
                        "content": [
                            {"type": "text", "text": "A picture."},
                            {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PNG}},
                        ],
                    },
                    {"type": "tool_result", "tool_use_id": "two", "content": "Two.", "is_error": False, **_CACHED},
                ],
            },
            {"role": "system", "content": "Hurry."},
        ],
        "tools": [{"name": "sh", "description": "Runs.", "input_schema": SCHEMA}],
        "metadata": {"user_id": "u"},
        "context_management": {"edits": [{"type": "clear_thinking_20251015", "keep": "all"}]},
        "thinking": {"type": "adaptive"},
        "output_config": {"effort": "medium"},
        "max_tokens": 500,
    },
    RESPONSES: {
        "instructions": "Be brief.",
        "input": [
            {"type": "message", "role": "developer", "content": [{"type": "input_text", "text": "Be right."}]},
            {"type": "message", "role": "user", "content": [{"type": "input_text", "text": "Context."}]},
            {"role": "user", "content": "Look."},
            {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Looking."}]},
            {"type": "function_call", "call_id": "one", "name": "sh", "arguments": '{"a":1}'},
            {"type": "function_call", "call_id": "two", "name": "sh", "arguments": '{"a":2}'},
            {
                "type": "function_call_output",
                "call_id": "one",
                "output": [
                    {"type": "input_text", "text": "A picture."},
                    {"type": "input_image", "image_url": f"data:image/png;base64,{PNG}"},
                ],
            },
            {"role": "developer", "content": "Hurry."},
            {"type": "function_call_output", "call_id": "two", "output": "Two."},
        ],
        "tools": [{"type": "function", "name": "sh", "description": "Runs.", "strict": False, "parameters": SCHEMA}],
        "parallel_tool_calls": True,
        "reasoning": {"effort": "medium", "summary": "auto"},
        "store": False,
        "include": ["reasoning.encrypted_content"],
        "prompt_cache_key": "k",
        "client_metadata": {"session_id": "s"},
        "max_output_tokens": 500,
    },
    GEMINI: {
        "systemInstruction": {"role": "user", "parts": [{"text": "Be brief."}, {"text": "Be right."}]},
        "contents": [
            {"role": "user", "parts": [{"text": "Context."}, {"text": "Look."}]},
            {
                "role": "model",
                "parts": [
                    {"text": "Looking."},
                    {
                        "functionCall": {"id": "one", "name": "sh", "args": {"a": 1}},
                        "thoughtSignature": "skip_thought_signature_validator",
                    },
                    {"functionCall": {"id": "two", "name": "sh", "args": {"a": 2}}},
                ],
            },
            {
                "role": "user",
                "parts": [
                    {
                        "functionResponse": {
                            "id": "one",
                            "name": "sh",
                            "response": {"output": "A picture."},
                            "parts": [{"inline_data": {"mime_type": "image/png", "data": "iVBORw0KGgo-_A=="}}],
                        }
                    },
                    {"functionResponse": {"id": "two", "name": "sh", "response": {"output": "Two."}}},
                    {"text": "Hurry."},
                ],
            },
        ],
        "tools": [{"functionDeclarations": [{"name": "sh", "description": "Runs.", "parametersJsonSchema": SCHEMA}]}],
        "generationConfig": {"topK": 64, "maxOutputTokens": 500, "thinkingConfig": {"thinkingBudget": 8192}},
    },
}
