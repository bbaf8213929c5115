"""A Chat server's replies, as the clients of the other APIs get them."""

import json

import pytest

from harness.contract.usage import Spend
from tests.model_apis.calls import (
    BUSY_STREAM,
    EVENTS,
    JSON,
    TEXT,
    TRANSLATED,
    answer,
    by_name,
    call,
    chat_stream,
    chunk,
    completion,
    frames,
    open_exchange,
)
from tests.scripted_model.clients import ANTHROPIC, CHAT, GEMINI, RESPONSES

each_client = pytest.mark.parametrize("client", TRANSLATED, ids=by_name)
SH = {"id": "one", "type": "function", "function": {"name": "sh", "arguments": '{"a": 1}'}}


def read_back(client, outcome):
    """What the client got, through the reader of its own API."""
    again = answer(open_exchange(client, client), outcome.body, headers=outcome.exchange.head[1])
    assert again.exchange.reply.error is None
    return again.exchange.reply


def calls_in(reply):
    return [(each.name, json.loads(each.arguments or "{}")) for each in reply.tool_calls]


@each_client
@pytest.mark.parametrize("stream", [True, False], ids=["wants-stream", "wants-whole"])
@pytest.mark.parametrize("headers", [EVENTS, JSON, {}], ids=["events", "json", "unlabelled"])
@pytest.mark.parametrize(
    "body",
    [
        chat_stream(chunk(content=TEXT[:5]), chunk(content=TEXT[5:]), chunk(tool_calls=[SH])),
        completion(content=TEXT, tool_calls=[SH]),
    ],
    ids=["stream", "whole"],
)
def test_a_client_gets_the_form_that_it_asked_for_whatever_the_server_sends(client, stream, headers, body):
    outcome = answer(open_exchange(client, stream=stream), body, headers=headers)

    heard = client.read_stream(outcome.documents) if stream else client.read(*outcome.documents)
    assert (outcome.status, outcome.is_stream) == (200, stream)
    assert (heard.text, heard.call, heard.spend) == (TEXT, ("one", "sh", {"a": 1}), Spend(1000, 70, 300, 0, 20))
    reply = outcome.exchange.reply
    assert (reply.id, reply.model, reply.stop, reply.is_complete) == ("c1", "served", "tool_calls", True)


def test_gemini_gets_a_json_array_unless_it_asks_for_events():
    outcome = answer(open_exchange(GEMINI, path="/models/m:streamGenerateContent"), chat_stream(chunk(content="Hi.")))
    assert GEMINI.read_stream(json.loads(outcome.body)).text == "Hi."


@each_client
def test_text_is_passed_on_as_it_comes(client):
    exchange = open_exchange(client)
    assert exchange.begin(200, EVENTS) == (200, EVENTS)
    assert b"first" in exchange.feed(frames(chunk(content="first")))


@each_client
@pytest.mark.parametrize(
    "chunks",
    [
        [call('{"a":', "sh", index=0), call('{"b":', "ls", index=1), call("1}", index=0), call("2}", index=1)],
        [call('{"a":1}', "sh", index=0, id="x"), call('{"b":2}', "ls", index=1, id="y")],
        [call('{"a":', "sh", id="x"), call("1}"), call('{"b":', "ls", id="y"), call("2}")],
        [call('{"a":', "sh", id="x"), call('{"b":', "ls", id="y"), call("1}", id="x"), call("2}", id="y")],
        [call('{"a":1}', "sh", index=0, id="x"), call('{"b":', "ls", index=0, id="y"), call("2}", index=0)],
        [call('{"a":1}', "sh"), call('{"b":2}', "ls")],
        [call('{"a":1}', "sh", index=0, id="x"), call('{"b":2}', "ls", index=1, id="x")],
        [call('{"a":', "sh", index=0, id="x"), call("1}", "sh", index=0, id="x"), call({"b": 2}, "ls", index=1)],
        [call('{"a":', "sh", index=0, id="x"), call("1}", index=0, id="z"), call('{"b":2}', "ls", index=1)],
        [call("", index=0, id="x"), call('{"a":1}', "sh", index=0), call('{"b":2}', "ls", index=1)],
        [call('{"a":1}', "sh", id="x"), call('{"a":1}', "sh", id="x"), call('{"b":2}', "ls", id="y")],
        [call('{"a":', "sh", index=0), chunk(content="\n"), call("1}", index=0), call('{"b":2}', "ls", index=1)],
    ],
    ids=[
        *("interleaved", "arguments-in-the-opening-chunk", "no-index", "interleaved-by-id", "one-index"),
        *("no-index-or-id", "one-id", "name-repeated", "id-for-each-delta", "id-before-name", "sent-twice"),
        "text-within-a-call",
    ],
)  # fmt: skip
def test_parallel_calls_arrive_whole_and_with_ids_of_their_own(client, chunks):
    outcome = answer(open_exchange(client), chat_stream(*chunks))

    for reply in (outcome.exchange.reply, read_back(client, outcome)):
        assert (calls_in(reply), reply.stop) == ([("sh", {"a": 1}), ("ls", {"b": 2})], "tool_calls")
        assert len({each.id for each in reply.tool_calls} - {""}) == 2


def test_two_calls_of_one_tool_with_nothing_to_tell_them_apart_stay_two():
    outcome = answer(open_exchange(ANTHROPIC), chat_stream(call('{"a":1}', "sh"), call('{"a":2}', "sh")))
    assert calls_in(read_back(ANTHROPIC, outcome)) == [("sh", {"a": 1}), ("sh", {"a": 2})]


def test_ids_that_a_server_repeats_in_every_reply_are_replaced():
    stream = chat_stream(call("{}", "sh", id="call_0"))
    first = answer(open_exchange(ANTHROPIC), stream)
    earlier = {"role": "assistant", "content": [{"type": "tool_use", "id": "call_0", "name": "sh", "input": {}}]}
    second = answer(open_exchange(ANTHROPIC, messages=[earlier]), stream)

    first, second = read_back(ANTHROPIC, first), read_back(ANTHROPIC, second)
    assert first.id != second.id
    assert first.tool_calls[0].id == "call_0" != second.tool_calls[0].id


@each_client
def test_an_empty_list_of_calls_is_no_call(client):
    stream = chat_stream(chunk(content="Hi.", tool_calls=[]), finish_reason="tool_calls")
    heard = client.read_stream(answer(open_exchange(client), stream).documents)
    assert (heard.text, heard.call) == ("Hi.", None)


@each_client
@pytest.mark.parametrize(
    "delta",
    [
        {"reasoning_content": "Hm."},
        {"reasoning": "Hm."},
        {"reasoning": "Hm.", "reasoning_content": "Hm."},
        {"content": [{"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}]},
    ],
)
def test_reasoning_is_kept_apart_from_text(client, delta):
    reply = read_back(client, answer(open_exchange(client), chat_stream(chunk(**delta), chunk(content="Hi."))))
    assert (reply.reasoning, reply.text) == ("Hm.", "Hi.")


def test_each_anthropic_delta_is_in_an_open_block_of_its_own_kind():
    stream = frames(chunk(content="a"), chunk(reasoning="b"), chunk(content="c", reasoning="d")) + BUSY_STREAM
    kinds = {"text": "text", "thinking": "thinking", "signature": "thinking", "input_json": "tool_use"}
    opened, is_open = [], False
    for event in answer(open_exchange(ANTHROPIC), stream).documents:
        if event["type"] == "content_block_start":
            assert (is_open, event["index"]) == (False, len(opened))
            opened.append(event["content_block"]["type"])
        elif event["type"] == "content_block_delta":
            kind = kinds[event["delta"]["type"].removesuffix("_delta")]
            assert (is_open, event["index"], kind) == (True, len(opened) - 1, opened[-1])
        is_open = event["type"] in ("content_block_start", "content_block_delta")

    assert opened == ["text", "thinking", "text", "thinking", "text", "tool_use", "tool_use", "thinking"]


@pytest.mark.parametrize(
    ("finish_reason", "stop", "words"),
    [
        ("stop", "end", ("end_turn", "response.completed", "STOP")),
        ("eos", "end", ("end_turn", "response.completed", "STOP")),
        ("length", "length", ("max_tokens", "response.incomplete", "MAX_TOKENS")),
        ("content_filter", "refusal", ("refusal", "content_filter", "SAFETY")),
    ],
)
def test_stop_reasons(finish_reason, stop, words):
    for client, word in zip(TRANSLATED, words, strict=True):
        outcome = answer(open_exchange(client), chat_stream(chunk(content="Hi."), finish_reason=finish_reason))
        assert f'"{word}"'.encode() in outcome.body
        assert outcome.exchange.reply.stop == read_back(client, outcome).stop == stop


def test_the_stop_sequence_is_named_if_the_server_tells_it():
    last = chunk("stop")
    last["choices"][0]["stop_reason"] = "END"
    [message] = answer(open_exchange(ANTHROPIC, stream=False), frames(last)).documents
    assert (message["stop_reason"], message["stop_sequence"]) == ("stop_sequence", "END")


def test_arguments_that_are_no_json_never_become_a_call_with_none():
    broken = chat_stream(call('{"a": ', "sh", id="x"))
    [message] = answer(open_exchange(ANTHROPIC, stream=False), broken).documents
    [response] = answer(open_exchange(GEMINI, stream=False), broken).documents

    assert message["content"][0]["input"] == {"INVALID_JSON": '{"a": '}
    assert response["candidates"][0]["finishReason"] == "MALFORMED_FUNCTION_CALL"
    assert "functionCall" not in json.dumps(response)


@each_client
def test_a_long_call_that_is_held_does_not_leave_the_client_in_silence(client):
    exchange = open_exchange(client)
    exchange.begin(200, EVENTS)
    exchange.feed(frames(call("{", "sh", index=0), call('{"a": "', "sh", index=1)))
    assert exchange.feed(frames(*[call("x", index=1)] * 60))


@each_client
@pytest.mark.parametrize("ending", [frames(chunk("stop")), b"data: [DONE]\n\n", b"data: [DONE]"])
def test_a_reply_without_usage_ends_cleanly_but_is_not_complete(client, ending):
    outcome = answer(open_exchange(client), frames(chunk(content="Hi.")), ending)
    reply = outcome.exchange.reply
    assert (read_back(client, outcome).text, reply.stop, reply.spend, reply.is_complete) == ("Hi.", "end", None, False)


OVERFLOWS = [
    (400, {"error": {"message": "Too long.", "code": "context_length_exceeded"}}),
    (400, {"error": {"code": 400, "message": "Try a larger one.", "type": "exceed_context_size_error"}}),
    (400, {"object": "error", "message": "This model's maximum context length is 4096 tokens.", "code": 400}),
    (500, {"error": "prompt too long; exceeded max context length by 12 tokens"}),
]


@pytest.mark.parametrize(("status", "document"), OVERFLOWS)
def test_an_overflow_reaches_each_client_in_the_words_that_it_knows(status, document):
    claude, codex, gemini = (
        answer(open_exchange(client), json.dumps(document).encode(), status=status, headers=JSON)
        for client in TRANSLATED
    )

    assert (claude.status, claude.error["type"]) == (400, "invalid_request_error")
    assert claude.error["message"].startswith("prompt is too long: ")
    assert (codex.status, codex.documents[-1]["type"]) == (200, "response.failed")
    assert codex.error["code"] == "context_length_exceeded"
    assert (gemini.status, "exceeds the maximum number of tokens" in gemini.error["message"]) == (400, True)
    assert {outcome.exchange.reply.error.status for outcome in (claude, codex, gemini)} == {status}


@pytest.mark.parametrize(
    ("client", "member", "expected"),
    [(ANTHROPIC, "type", "rate_limit_error"), (RESPONSES, "code", "slow"), (GEMINI, "status", "RESOURCE_EXHAUSTED")],
    ids=by_name,
)
def test_an_error_keeps_its_status_and_message_and_the_headers_on_retrying(client, member, expected):
    document = {"error": {"message": "Wait.", "code": "slow"}}
    kept = {"retry-after": "7", "x-ratelimit-remaining-tokens": "0"}
    headers = kept | {"set-cookie": "a=b", "openai-organization": "org", "content-length": "9"}
    outcome = answer(open_exchange(client), json.dumps(document).encode(), status=429, headers=headers)

    assert outcome.exchange.head == (429, kept | JSON)
    assert (outcome.error["message"], outcome.error[member]) == ("Wait.", expected)
    error = outcome.exchange.reply.error
    assert (error.status, error.message, error.code, error.headers) == (429, "Wait.", "slow", kept)


@each_client
@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize(
    ("failure", "status"),
    [
        ({"error": {"message": "Wait.", "code": 429}}, 429),
        ({"error": {"message": "Wait.", "code": "rate_limit_exceeded"}}, 429),
        (chunk("error") | {"error": {"message": "Oops."}}, 500),
        (chunk("error"), 502),
    ],
)
def test_an_error_within_a_stream_ends_it_and_no_call_is_finished(client, stream, failure, status):
    body = frames(call("{}", "sh", id="x"), failure) + b"data: [DONE]\n\n"
    outcome = answer(open_exchange(client, stream=stream), body)

    assert (outcome.status, outcome.exchange.reply.error.status) == (200 if stream else status, status)
    assert outcome.error["message"] == outcome.exchange.reply.error.message
    assert not any(mark in outcome.body for mark in (b"content_block_stop", b"output_item.done", b"functionCall"))


@pytest.mark.parametrize("client", [*TRANSLATED, CHAT], ids=by_name)
@pytest.mark.parametrize(
    ("status", "body", "expected", "words"),
    [
        (503, b"<html><h1>Down\n  for now</h1></html>", 503, "Down for now"),
        (404, b"404 page not found", 404, "its base address"),
        (401, b"", 401, "status 401"),
        (307, b"", 502, "redirect (307)"),
        (200, b"<html>Sign in</html>", 502, "malformed"),
        (200, b'{"status": "ok"}', 502, "not a finished reply"),
    ],
)
def test_an_answer_that_is_not_the_apis_becomes_an_error_of_the_api(client, status, body, expected, words):
    outcome = answer(open_exchange(client), body, status=status, headers={"content-type": "text/html"})
    assert (outcome.status, outcome.exchange.reply.error.status) == (expected, expected)
    assert words in outcome.error["message"]


def test_an_error_in_a_field_of_its_own_is_read():
    stream = b'error: {"code":400,"message":"the request exceeds the available context size"}\n\ndata: [DONE]\n\n'
    assert answer(open_exchange(RESPONSES), stream).error["code"] == "context_length_exceeded"


def test_gemini_gets_an_error_within_a_stream_as_bare_json():
    *_, last = answer(open_exchange(GEMINI), frames(chunk(content="half"))).body.split(b"\n\n")
    assert json.loads(last)["error"]["code"] == 502


def test_an_endpoint_that_never_answers_is_an_error():
    exchange = open_exchange(ANTHROPIC)
    message = json.loads(exchange.end("connection refused"))["error"]["message"]
    assert (exchange.head[0], message) == (502, "The endpoint did not answer: connection refused")
