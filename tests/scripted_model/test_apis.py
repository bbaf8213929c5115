import json

import jsonschema
import pytest

from harness.contract.script import CallTool, HttpError, Say
from harness.scripted_model import ScriptedModel
from tests.scripted_model.clients import ANTHROPIC, CHAT, CLIENTS, GEMINI, RESPONSES, connect, events, send

TEXT = 'Two\n\ndata: "lines" \u2028 é 🙂'

each_api = pytest.mark.parametrize("client", CLIENTS, ids=lambda client: client.name)


@each_api
@pytest.mark.parametrize("stream", [False, True])
def test_a_client_hears_the_script_and_the_ledgers_counts(client, stream):
    with ScriptedModel([CallTool("sh", {"command": TEXT}, "First."), CallTool("sh"), Say(TEXT)]) as model:
        first, second, last = heard = [client.ask(model, stream=stream, tools={"sh": {}}) for _ in range(3)]

    assert (first.text, first.call[1:]) == ("First.", ("sh", {"command": TEXT}))
    assert (second.pieces, second.call[1:]) == ([], ("sh", {}))
    assert first.call[0] != second.call[0]
    assert (last.text, last.call, len(last.pieces) > 1) == (TEXT, None, stream)
    assert [reply.spend for reply in heard] == [entry.spend for entry in model.ledger]
    assert model.total == first.spend + second.spend + last.spend
    assert bool(model.total.cache_write) == (client is not GEMINI)
    assert {(r.api, r.model, r.stream, r.tools) for r in model.requests} == {(client.name, "m", stream, ("sh",))}


@pytest.mark.parametrize(
    ("client", "key", "expected"),
    [
        (
            ANTHROPIC,
            "type",
            "invalid_request_error authentication_error permission_error rate_limit_error api_error",
        ),
        (
            CHAT,
            "type",
            "invalid_request_error invalid_request_error permission_error rate_limit_error server_error",
        ),
        (RESPONSES, "code", "None invalid_api_key None rate_limit_exceeded None"),
        (GEMINI, "status", "INVALID_ARGUMENT UNAUTHENTICATED PERMISSION_DENIED RESOURCE_EXHAUSTED INTERNAL"),
    ],
)
def test_errors_come_in_the_apis_own_format(client, key, expected):
    statuses = [400, 401, 403, 429, 500]
    with ScriptedModel([HttpError(status, "No.") for status in statuses]) as model:
        answers = [client.post(model, stream=True) for _ in statuses]

    assert [status for status, _ in answers] == statuses
    errors = [json.loads(text)["error"] for _, text in answers]
    assert [(str(error[key]), error["message"]) for error in errors] == [(e, "No.") for e in expected.split()]


@each_api
def test_an_error_has_the_code_details_and_headers_that_the_script_gives(client):
    error = HttpError(429, "No.", "slow_down", {"Retry-After": "26"}, {"resets_at": 7})
    with ScriptedModel([error]) as model, connect(model) as connection:
        connection.request("POST", client.path(False), json.dumps(client.body(False, {})))
        response = connection.getresponse()
        sent = json.load(response)["error"]

    assert (response.status, response.headers["Retry-After"], sent["resets_at"]) == (429, "26", 7)
    assert "slow_down" in sent.values()


@each_api
def test_an_error_in_the_stream_follows_a_status_of_200_unless_nothing_is_streamed(client):
    with ScriptedModel([HttpError(429, "No.", in_stream=True)]) as model:
        (status, stream), (plain_status, _) = client.post(model, stream=True), client.post(model)

    last = events(stream)[-1]
    assert (status, plain_status, last.get("response", last)["error"]["message"]) == (200, 429, "No.")


@pytest.mark.parametrize(
    ("client", "reason"),
    [(ANTHROPIC, "max_tokens"), (CHAT, "length"), (RESPONSES, "max_output_tokens"), (GEMINI, "MAX_TOKENS")],
)
@pytest.mark.parametrize("stream", [False, True])
def test_a_truncated_reply_says_so_in_the_apis_own_word(client, reason, stream):
    with ScriptedModel([Say("It began", truncated=True), Say("Whole.")]) as model:
        assert [f':"{reason}"' in client.post(model, stream=stream)[1] for _ in range(2)] == [True, False]


@each_api
def test_a_strict_tool_gets_nulls_for_arguments_left_out(client):
    edit = {"properties": {"old": {"type": "string"}, "all": {"nullable": True}}, "required": ["old", "all"]}
    properties = {
        "edits": {"type": "array", "items": {"$ref": "#/$defs/edit"}},
        "timeout": {"type": ["number", "null"]},
        "cwd": {"anyOf": [{"type": "string"}, {"type": "null"}]},
        "given": {"type": ["number", "null"]},
        "not_nullable": {"type": "string"},
    }
    schema = {
        "$defs": {"edit": edit},
        "properties": properties | {"not_required": {"type": ["string", "null"]}},
        "required": list(properties),
    }
    with ScriptedModel([CallTool("t", {"edits": [{"old": "a"}], "given": 3})]) as model:
        _, _, arguments = client.ask(model, tools={"t": schema}).call

    assert arguments == {"edits": [{"old": "a", "all": None}], "timeout": None, "cwd": None, "given": 3}


@each_api
def test_a_side_call_that_asks_for_json_gets_a_valid_value(client):
    properties = {
        "title": {"type": "string", "maxLength": 4},
        "speaker": {"enum": ["user", "model"]},
        "score": {"type": "integer", "minimum": 5},
        "tags": {"type": "array", "items": {"$ref": "#/$defs/tag"}, "minItems": 1},
        "parent": {"anyOf": [{"$ref": "#"}, {"type": "null"}]},
        "is_new": {"type": "boolean"},
    }
    tag = {"type": "string", "minLength": 20}
    schema = {"$defs": {"tag": tag}, "type": "object", "properties": properties, "required": list(properties)}
    with ScriptedModel([CallTool("t")]) as model:
        jsonschema.validate(json.loads(client.ask(model, **client.asking_for(schema)).text), schema)


def test_anthropic_streams_name_their_events_and_open_with_a_placeholder_count():
    with ScriptedModel([Say("Hi.")]) as model:
        _, stream = ANTHROPIC.post(model, stream=True)

    assert stream.startswith("event: message_start\ndata: ")
    assert events(stream)[0]["message"]["usage"]["output_tokens"] == 1 < model.total.tokens_out


def test_chat_streams_have_no_usage_unless_asked():
    with ScriptedModel([Say("Hi.")]) as model:
        _, stream = CHAT.post(model, stream=True, stream_options=None)

    assert stream.endswith("\n\ndata: [DONE]\n\n")
    assert "usage" not in stream


def test_gemini_streams_a_json_array_unless_asked_for_events():
    with ScriptedModel([Say("Hello there.")]) as model:
        _, text = send(model, "/models/m:streamGenerateContent", {})

    assert GEMINI.read_stream(json.loads(text)).text == "Hello there."


@pytest.mark.parametrize("name", ["files.apply_patch", "apply_patch"])
def test_responses_calls_a_custom_tool_in_a_namespace_offered_in_the_input(name):
    namespace = {"type": "namespace", "name": "files", "tools": [{"type": "custom", "name": "apply_patch"}]}
    items = [{"type": "additional_tools", "tools": [namespace, {"type": "web_search"}]}]
    with ScriptedModel([CallTool(name, {"input": TEXT})]) as model:
        stream = events(RESPONSES.post(model, stream=True, input=items)[1])

    assert model.requests[0].tools == ("files.apply_patch", "web_search")
    [item] = stream[-1]["response"]["output"]
    assert (item["type"], item["namespace"], item["name"]) == ("custom_tool_call", "files", "apply_patch")
    pieces = [event["delta"] for event in stream if event["type"] == "response.custom_tool_call_input.delta"]
    assert "".join(pieces) == item["input"] == TEXT
