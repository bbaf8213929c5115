"""Requests in the other APIs, as a Chat server gets them."""

import json
import re

import pytest

from harness.model_apis import BadRequest, Overrides
from tests.model_apis.calls import (
    TEXT,
    TRANSLATED,
    answer,
    by_name,
    call,
    chat_stream,
    chunk,
    open_exchange,
    translated,
)
from tests.model_apis.conversations import CONVERSATIONS, PNG, SCHEMA
from tests.scripted_model.clients import ANTHROPIC, GEMINI, RESPONSES

each_client = pytest.mark.parametrize("client", TRANSLATED, ids=by_name)


def offering(client, *names):
    return {"tools": client.body(True, dict.fromkeys(names, SCHEMA))["tools"]}


def names_in(request):
    return [tool["function"]["name"] for tool in request["tools"]]


def returned(client, stream):
    """The assistant's message, once a client has had that reply and sent it back."""
    [reply] = answer(open_exchange(client, stream=False), stream).documents
    if client is GEMINI:  # Gemini CLI keeps no thoughts.
        parts = [part for part in reply["candidates"][0]["content"]["parts"] if not part.get("thought")]
        history = {"contents": [{"role": "model", "parts": parts}]}
    else:
        history = {"messages": [reply]} if client is ANTHROPIC else {"input": reply["output"]}
    request, warnings = translated(client, **history)
    assert warnings == []
    [message] = request["messages"]
    return message


@each_client
def test_a_conversation_becomes_one_that_strict_templates_take(client):
    calls = [
        {"id": id, "type": "function", "function": {"name": "sh", "arguments": arguments}}
        for id, arguments in (("one", '{"a":1}'), ("two", '{"a":2}'))
    ]
    after_results = [
        {"type": "text", "text": "[The images from tool call one:]"},
        {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PNG}"}},
        {"type": "text", "text": "Hurry."},
    ]
    request, warnings = translated(client, **CONVERSATIONS[client])

    assert warnings == []
    assert request == {
        "model": "m",
        "messages": [
            {"role": "system", "content": "Be brief.\n\nBe right."},
            {"role": "user", "content": "Context.\n\nLook."},
            {"role": "assistant", "content": "Looking.", "tool_calls": calls},
            {
                "role": "tool",
                "tool_call_id": "one",
                "content": "A picture.\n\n[The images are in the next user message.]",
            },
            {"role": "tool", "tool_call_id": "two", "content": "Two."},
            {"role": "user", "content": after_results},
        ],
        "tools": [{"type": "function", "function": {"name": "sh", "description": "Runs.", "parameters": SCHEMA}}],
        "max_tokens": 500,
        "reasoning_effort": "medium",
        "stream": True,
        "stream_options": {"include_usage": True},
    }


@each_client
def test_openais_own_models_get_a_stable_cache_key_and_the_newer_name_for_the_limit(client):
    conversation = CONVERSATIONS[client]
    member = next(name for name in ("messages", "input", "contents") if name in conversation)
    first, later = (
        translated(client, overrides=Overrides("gpt-5.4"), **members)[0]
        for members in (conversation | {member: conversation[member][:2]}, conversation)
    )
    assert first["prompt_cache_key"] == later["prompt_cache_key"]
    assert (later["max_completion_tokens"], "max_tokens" in later) == (500, False)


@each_client
def test_tool_names_that_servers_refuse_are_changed_and_changed_back(client):
    names = ["a_b", "a b", "a:b", "é", "x" * 70 + "1", "x" * 70 + "2"]
    exchange = open_exchange(client, **offering(client, *names))
    sent = names_in(json.loads(exchange.upstream_body))
    assert (sent[0], len(set(sent))) == ("a_b", len(names))
    assert all(re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name) for name in sent)

    answer(exchange, chat_stream(*(call("{}", name) for name in sent)))
    assert [each.name for each in exchange.reply.tool_calls] == names


@pytest.mark.parametrize("called", ["files__apply_patch", "apply_patch"])
def test_a_custom_tool_in_a_namespace_goes_as_a_function_and_comes_back_as_itself(called):
    patch = {"type": "custom", "name": "apply_patch", "format": {"type": "grammar", "definition": "start: patch"}}
    tools = [{"type": "namespace", "name": "files", "tools": [patch]}]
    exchange = open_exchange(RESPONSES, tools=tools)
    [tool] = json.loads(exchange.upstream_body)["tools"]
    assert (tool["function"]["name"], tool["function"]["parameters"]["required"]) == ("files__apply_patch", ["input"])
    assert "start: patch" in tool["function"]["description"]

    arguments = json.dumps({"input": TEXT})
    events = answer(exchange, chat_stream(call(arguments[:9], called), call(arguments[9:]))).documents
    [item] = events[-1]["response"]["output"]
    assert (item["type"], item["namespace"], item["name"]) == ("custom_tool_call", "files", "apply_patch")
    assert item["input"] == TEXT

    [again] = translated(RESPONSES, tools=tools, input=[item])[0]["messages"][0]["tool_calls"]
    assert again["function"]["name"] == "files__apply_patch"
    assert json.loads(again["function"]["arguments"]) == {"input": TEXT}


def test_codex_can_search_for_tools_and_use_those_that_it_finds():
    tools = [{"type": "tool_search", "execution": "client", "parameters": SCHEMA}]
    stream = chat_stream(call('{"a": 1}', "tool_search", id="x"))
    [item] = answer(open_exchange(RESPONSES, stream=False, tools=tools), stream).documents[0]["output"]
    assert (item["type"], item["execution"], item["arguments"]) == ("tool_search_call", "client", {"a": 1})

    found = [{"type": "namespace", "name": "mcp__db", "tools": [{"type": "function", "name": "query"}]}]
    output = {"type": "tool_search_output", "call_id": "x", "execution": "client", "tools": found}
    request, _ = translated(RESPONSES, tools=tools, input=[item, output])
    assert names_in(request) == ["tool_search", "mcp__db__query"]
    assert "mcp__db__query" in request["messages"][-1]["content"]


@each_client
@pytest.mark.parametrize("member", ["reasoning_content", "reasoning"])
def test_reasoning_goes_back_under_the_name_that_it_came_in(client, member):
    message = returned(client, chat_stream(chunk(**{member: "Let me "}), chunk(**{member: "see."}), call("{}", "sh")))
    assert {name: value for name, value in message.items() if "reasoning" in name} == {member: "Let me see."}


@each_client
def test_deepseek_gets_reasoning_with_every_message_of_its_own(client):
    request, _ = translated(client, overrides=Overrides("deepseek-v4-pro"), **CONVERSATIONS[client])
    own = [message for message in request["messages"] if message["role"] == "assistant"]
    assert own and all(message.get("reasoning_content") for message in own)


@each_client
def test_claude_behind_a_router_is_asked_to_cache_a_conversation(client):
    request, _ = translated(client, overrides=Overrides("anthropic/claude-sonnet-4.6"), **CONVERSATIONS[client])
    assert request["cache_control"] == {"type": "ephemeral"}


@each_client
def test_thought_signatures_go_back_to_the_server_that_issued_them(client):
    extra = {"google": {"thought_signature": "abc"}}
    text, secret = {"type": "reasoning.text", "index": 0}, {"type": "reasoning.encrypted", "data": "xyz"}
    stream = chat_stream(
        chunk(reasoning="Hm", reasoning_details=[text | {"text": "Hm"}]),
        chunk(reasoning=".", reasoning_details=[text | {"text": ".", "signature": "s"}]),
        call("{}", "sh", index=0, extra_content=extra),
        call("{}", "sh", index=1),
        chunk(reasoning_details=[secret]),
    )
    message = returned(client, stream)

    assert [each.get("extra_content") for each in message["tool_calls"]] == [extra, None]
    assert message["reasoning_details"] == [text | {"text": "Hm.", "signature": "s"}, secret]


def test_an_earlier_call_with_broken_arguments_does_not_break_every_later_request():
    message = returned(RESPONSES, chat_stream(call('{"a": ', "sh")))
    assert json.loads(message["tool_calls"][0]["function"]["arguments"]) == {"INVALID_JSON": '{"a":'}


def test_gemini_results_without_ids_answer_their_calls_in_order():
    calls = [{"functionCall": {"name": name}} for name in "aba"]
    results = [{"functionResponse": {"name": name, "response": {"n": 1}}} for name in "baa"]
    contents = [{"role": "model", "parts": calls}, {"parts": results}]
    asked, *answered = translated(GEMINI, contents=contents)[0]["messages"]

    first, second, third = ids = [each["id"] for each in asked["tool_calls"]]
    assert len(set(ids)) == 3
    assert [message["tool_call_id"] for message in answered] == [second, first, third]
    assert answered[0]["content"] == '{"n":1}'


def test_geminis_own_schemas_become_json_schema():
    tags = {"type": "ARRAY", "items": {"type": "STRING", "nullable": True}, "min_items": "1"}
    schema = {"type": "OBJECT", "properties": {"my_tags": tags}, "propertyOrdering": ["my_tags"]}
    request, _ = translated(GEMINI, tools=[{"function_declarations": [{"name": "t", "parameters": schema}]}])
    assert request["tools"][0]["function"]["parameters"] == {
        "type": "object",
        "properties": {"my_tags": {"type": "array", "items": {"type": ["string", "null"]}, "minItems": 1}},
    }


@each_client
def test_a_schema_for_the_answer_is_carried(client):
    answer_format = translated(client, **client.asking_for(SCHEMA))[0]["response_format"]
    assert answer_format == {"type": "json_schema", "json_schema": {"name": "answer", "schema": SCHEMA}}


def gemini_calling(**config):
    return {"toolConfig": {"functionCallingConfig": config}}


@pytest.mark.parametrize(
    ("client", "members", "choice", "offered"),
    [
        (ANTHROPIC, {"tool_choice": {"type": "any"}}, "required", "ab"),
        (ANTHROPIC, {"tool_choice": {"type": "none"}}, "none", "ab"),
        (ANTHROPIC, {"tool_choice": {"type": "tool", "name": "b"}}, "required", "b"),
        (RESPONSES, {"tool_choice": "required"}, "required", "ab"),
        (RESPONSES, {"tool_choice": {"type": "function", "name": "b"}}, "required", "b"),
        (GEMINI, gemini_calling(mode="NONE"), "none", "ab"),
        (GEMINI, gemini_calling(mode="ANY", allowedFunctionNames=["b"]), "required", "b"),
    ],
)
def test_tool_choice(client, members, choice, offered):
    request, _ = translated(client, **offering(client, "a", "b"), **members)
    assert (request["tool_choice"], names_in(request)) == (choice, list(offered))
    assert {"tools", "tool_choice"}.isdisjoint(translated(client, tools=[], **members)[0])


@pytest.mark.parametrize(
    ("client", "members", "expected"),
    [
        (ANTHROPIC, {"stop_sequences": ["END"], "top_p": 0.5}, {"stop": ["END"], "top_p": 0.5}),
        (ANTHROPIC, {"thinking": {"type": "enabled", "budget_tokens": 1024}}, {"reasoning_effort": "low"}),
        (
            ANTHROPIC,
            {"tool_choice": {"type": "auto", "disable_parallel_tool_use": True}},
            {"parallel_tool_calls": False},
        ),
        (RESPONSES, {"parallel_tool_calls": False, "temperature": 0}, {"parallel_tool_calls": False, "temperature": 0}),
        (GEMINI, {"generation_config": {"stop_sequences": ["END"], "seed": 0}}, {"stop": ["END"], "seed": 0}),
        (GEMINI, {"generationConfig": {"thinkingConfig": {"thinkingLevel": "HIGH"}}}, {"reasoning_effort": "high"}),
    ],
)
def test_settings(client, members, expected):
    request, warnings = translated(client, **members)
    assert (request.items() >= expected.items(), warnings) == (True, [])


@each_client
@pytest.mark.parametrize(
    ("status", "message", "setting"),
    [
        (400, '"qwen3-coder" does not support thinking', "reasoning_effort"),
        (400, "invalid reasoning value: 'minimal'", "reasoning_effort"),
        (400, 'think value "medium" is not supported for this model', "reasoning_effort"),
        (400, "Thinking level is not supported for this model.", "reasoning_effort"),
        (400, "Model grok-4 does not support parameter reasoningEffort.", "reasoning_effort"),
        (400, "The `reasoning_content` in the thinking mode must be passed back to the API.", None),
        (400, "Unrecognized request argument supplied: reasoning_effort", "reasoning_effort"),
        (400, "'max_tokens' is too large: 500. This model's maximum context length is 400 tokens", "max_tokens"),
        (400, "Unsupported parameter: 'top_p'", None),
        (429, "Lower max_tokens or wait.", None),
    ],
)
def test_a_setting_that_the_server_refuses_can_be_left_out_of_another_try(client, status, message, setting):
    def refused(*omit):
        exchange = open_exchange(client, overrides=Overrides(omit=frozenset(omit)), **CONVERSATIONS[client])
        return answer(exchange, json.dumps({"error": {"message": message}}).encode(), status=status).exchange

    assert refused().refused_setting == setting
    if setting:
        again = refused(setting)
        assert (setting in json.loads(again.upstream_body), again.refused_setting) == (False, None)
        assert again.warnings == [f"The endpoint refuses the setting `{setting}`, so it is left out."]


@pytest.mark.parametrize(
    ("overrides", "message", "setting"),
    [
        (Overrides(), "Argument not supported on this model: stop", "stop"),
        (Overrides(), 'Unknown name "seed": Cannot find field.', "seed"),
        (Overrides(), "Unsupported value: 'temperature'", "temperature"),
        (Overrides(temperature=0), "Unsupported value: 'temperature'", None),
        (Overrides(max_output_tokens=9), "Invalid max_tokens value", None),
    ],
)
def test_the_clis_settings_may_be_left_out_but_not_the_users(overrides, message, setting):
    config = {"stopSequences": ["End"], "seed": 1, "temperature": 1, "maxOutputTokens": 99}
    exchange = open_exchange(GEMINI, overrides=overrides, generationConfig=config)
    assert answer(exchange, json.dumps({"error": message}).encode(), status=400).exchange.refused_setting == setting


def claude_saying(role, block):
    return {"messages": [{"role": role, "content": [block, block]}]}


@pytest.mark.parametrize(
    ("client", "members", "loss"),
    [
        (ANTHROPIC, {"tools": [{"type": "web_search_20250305", "name": "web_search"}]}, "tool `web_search`"),
        (ANTHROPIC, {"top_k": 5}, "setting `top_k`"),
        (ANTHROPIC, claude_saying("user", {"type": "document", "source": {"type": "base64"}}), "type `document`"),
        (ANTHROPIC, claude_saying("assistant", {"type": "thinking", "thinking": "Hm.", "signature": "x"}), "signed"),
        (RESPONSES, {"tools": [{"type": "web_search"}]}, "tool `web_search`"),
        (RESPONSES, {"input": [{"type": "reasoning", "encrypted_content": "x"}]}, "signed"),
        (RESPONSES, {"input": [{"type": "compaction", "encrypted_content": "x"}]}, "type `compaction`"),
        (GEMINI, {"tools": [{"googleSearch": {}}]}, "tool `googleSearch`"),
        (GEMINI, {"contents": [{"parts": [{"inlineData": {"mimeType": "audio/wav", "data": ""}}]}]}, "`audio/wav`"),
        (GEMINI, {"generationConfig": {"candidateCount": 2}}, "setting `candidateCount`"),
    ],
)
def test_what_cannot_be_carried_is_warned_of_once(client, members, loss):
    [warning] = translated(client, **members)[1]
    assert loss in warning


@pytest.mark.parametrize(
    ("client", "members"),
    [
        (RESPONSES, {"previous_response_id": "resp_1"}),
        (RESPONSES, {"input": [{"type": "item_reference", "id": "msg_1"}]}),
        (GEMINI, {"cachedContent": "cachedContents/1"}),
    ],
)
def test_a_request_that_leans_on_the_providers_storage_is_refused(client, members):
    with pytest.raises(BadRequest, match="stores nothing"):
        open_exchange(client, **members)


def test_half_a_character_does_not_cost_the_request():
    assert translated(RESPONSES, input="cut \ud83d")[0]["messages"] == [{"role": "user", "content": "cut ?"}]
