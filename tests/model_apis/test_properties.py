"""What holds however a reply is split, and however a body is damaged."""

import json
import tracemalloc
from contextlib import suppress
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.model_apis import MAX_BODY_BYTES, BadRequest, Overrides
from harness.model_apis.events import MAX_EVENT_BYTES
from harness.model_apis.reply import MAX_REPLY_CHARACTERS, MAX_TOOL_CALLS
from tests.model_apis.calls import (
    BUSY_STREAM,
    EVENTS,
    JSON,
    TRANSLATED,
    answer,
    by_name,
    call,
    chunk,
    frames,
    open_exchange,
    scripted,
)
from tests.model_apis.conversations import CONVERSATIONS
from tests.scripted_model.clients import ANTHROPIC, CHAT, CLIENTS, events

PAIRS = [(client, CHAT) for client in TRANSLATED] + [(client, client) for client in CLIENTS]
STREAMS = {client: b"".join(scripted(client)[0].chunks) for client in TRANSLATED} | {CHAT: BUSY_STREAM}
WHOLES = {client: scripted(client, stream=False)[0].chunks[0] for client in CLIENTS}
ODD_VALUES = [None, True, -1, 1.5, "", "text", [], [None], ["a"], [[]], [{}], {}, {"type": "text"}, {"type": []}]

each_pair = pytest.mark.parametrize(("client", "upstream"), PAIRS, ids=by_name)


def split(data, body):
    cuts = sorted(data.draw(st.lists(st.integers(0, len(body)), max_size=30)))
    return [body[start:end] for start, end in pairwise([0, *cuts, len(body)])]


def with_one_value_changed(document, values):
    """Every document that differs from this one by a value that is replaced or left out."""
    yield from values
    if isinstance(document, dict):
        for name, member in document.items():
            yield {other: value for other, value in document.items() if other != name}
            yield from (document | {name: changed} for changed in with_one_value_changed(member, values))
    elif isinstance(document, list):
        for at, item in enumerate(document):
            yield from ([*document[:at], new, *document[at + 1 :]] for new in with_one_value_changed(item, values))


def assert_finished_or_failed(outcome):
    reply = outcome.exchange.reply
    assert outcome.documents
    if reply.error and reply.error.status == 502:
        assert outcome.error["message"] == reply.error.message
    assert reply.error or outcome.status == 200


@each_pair
@settings(max_examples=25)
@given(data=st.data(), line_end=st.sampled_from([b"\n", b"\r\n", b"\r"]), is_damaged=st.booleans())
def test_any_split_gives_the_same_bytes_and_the_same_reply(client, upstream, data, line_end, is_damaged):
    body = STREAMS[upstream].replace(b"\n", line_end)
    if is_damaged:
        start = data.draw(st.integers(0, len(body)))
        body = body[:start] + data.draw(st.binary(max_size=3)) + body[start + data.draw(st.integers(0, 2000)) :]
    whole, parts = (answer(open_exchange(client, upstream), *parts) for parts in ([body], split(data, body)))

    assert (parts.exchange.head, parts.body, parts.reply) == (whole.exchange.head, whole.body, whole.reply)
    assert is_damaged or whole.exchange.reply.is_complete


@each_pair
def test_a_byte_at_a_time_gives_the_same(client, upstream):
    body = b"\xef\xbb\xbf" + STREAMS[upstream].replace(b"\n", b"\r\n")
    whole = answer(open_exchange(client, upstream), body)
    bytewise = answer(open_exchange(client, upstream), *(bytes([byte]) for byte in body))
    assert (bytewise.body, bytewise.reply, whole.exchange.reply.is_complete) == (whole.body, whole.reply, True)


@each_pair
@settings(max_examples=25)
@given(data=st.data(), stream=st.booleans(), broken=st.sampled_from([None, "connection reset"]))
def test_a_reply_that_is_cut_off_is_an_error_of_the_clients_api(client, upstream, data, stream, broken):
    body = STREAMS[upstream] if stream else WHOLES[upstream]
    last = body.index(b'"tool_calls"}') if stream and upstream is CHAT else len(body.rstrip()) - 1
    cut = body[: data.draw(st.integers(0, last))]
    exchange = open_exchange(client, upstream, stream=stream)
    outcome = answer(exchange, cut, headers=EVENTS if stream else JSON, broken=broken)

    assert (outcome.status, exchange.reply.error.status) == (200 if stream else 502, 502)
    assert outcome.error["message"] == exchange.reply.error.message
    assert (broken or "The endpoint's reply") in outcome.error["message"]


@pytest.mark.parametrize("client", [ANTHROPIC, CHAT], ids=by_name)
def test_a_connection_that_breaks_between_the_stop_and_the_usage_is_no_clean_finish(client):
    outcome = answer(open_exchange(client), frames(chunk(content="Hi."), chunk("stop")), broken="reset")
    assert outcome.error["message"] == "The endpoint's reply was cut off: reset"


@each_pair
@settings(max_examples=25)
@given(data=st.data(), value=st.sampled_from(ODD_VALUES), stream=st.booleans())
def test_a_reply_of_any_shape_ends_in_a_finish_or_an_error(client, upstream, data, value, stream):
    documents = events(STREAMS[upstream].decode()) if stream else [json.loads(WHOLES[upstream])]
    at = data.draw(st.integers(0, len(documents) - 1))
    documents[at] = data.draw(st.sampled_from(list(with_one_value_changed(documents[at], [value]))))
    body, headers = (frames(*documents), EVENTS) if stream else (json.dumps(documents[0]).encode(), JSON)
    assert_finished_or_failed(answer(open_exchange(client, upstream, stream=stream), body, headers=headers))


@each_pair
def test_a_request_of_any_shape_is_taken_or_refused(client, upstream):
    request = open_exchange(client, **CONVERSATIONS.get(client, {})).request
    overrides = Overrides("other", 9, 0)
    for changed in with_one_value_changed(request, ODD_VALUES):
        with suppress(BadRequest):
            exchange = open_exchange(client, upstream, body=json.dumps(changed).encode(), overrides=overrides)
            assert isinstance(json.loads(exchange.upstream_body), dict)


@each_pair
@pytest.mark.parametrize("body", [b"", b"[]", b'{"messages": [{"ro', b"\xff\xfe", b"[" * 200_000], ids=len)
def test_a_request_that_is_no_json_object_is_refused(client, upstream, body):
    with pytest.raises(BadRequest, match="JSON") as refusal:
        open_exchange(client, upstream, body=body)
    assert refusal.value.status == 400


@each_pair
@pytest.mark.parametrize("depth", [300, 900, 1010, 5000])
def test_deep_nesting_on_either_side_raises_nothing_else(client, upstream, depth):
    nested = b'{"items":' * depth + b"{}" + b"}" * depth
    request = json.dumps(open_exchange(client).request | client.body(True, {"sh": "HERE"})).encode()
    with suppress(BadRequest):
        exchange = open_exchange(client, upstream, body=request.replace(b'"HERE"', nested), overrides=Overrides("o"))
        assert answer(exchange, STREAMS[upstream]).body

    for reply in (frames(call(nested.decode(), "sh"), chunk("stop")), b'data: {"error": %s}\n\n' % nested):
        assert answer(open_exchange(client, upstream), reply).body


def test_a_request_over_the_limit_is_refused():
    with pytest.raises(BadRequest, match="64 MiB") as refusal:
        open_exchange(CHAT, body=bytes(MAX_BODY_BYTES + 1))
    assert refusal.value.status == 413


@pytest.mark.parametrize(
    ("part", "times", "headers", "limit"),
    [
        (bytes(2**20), MAX_BODY_BYTES // 2**20 + 1, JSON, "64 MiB"),
        (bytes(2**20), MAX_EVENT_BYTES // 2**20 + 1, EVENTS, "16 MiB"),
        (frames(chunk(content="a" * 2**20)), MAX_REPLY_CHARACTERS // 2**20 + 1, EVENTS, "16,777,216 characters"),
        (frames(call("{}", "sh")), MAX_TOOL_CALLS + 1, EVENTS, "1024 tool calls"),
    ],
    ids=["body", "event", "text", "calls"],
)
def test_a_reply_over_a_limit_is_given_up(part, times, headers, limit):
    exchange = open_exchange(CHAT)
    exchange.begin(200, headers)
    for _ in range(times):
        assert not exchange.is_aborted
        last = exchange.feed(part)
    assert exchange.is_aborted
    assert f"over the limit of {limit}".encode() in last


@pytest.mark.parametrize("client", [ANTHROPIC, CHAT], ids=by_name)
def test_memory_grows_only_with_the_text(client):
    exchange, part = open_exchange(client), frames(chunk(content="a") | {"padding": "x" * 20_000})
    exchange.begin(200, EVENTS)
    tracemalloc.start()
    try:
        assert all(exchange.feed(part) for _ in range(500))
        assert tracemalloc.get_traced_memory()[1] < 500 * len(part) / 20
    finally:
        tracemalloc.stop()
