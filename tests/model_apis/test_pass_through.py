"""A client and an endpoint that speak one API."""

import json

import pytest

from harness.contract.script import HttpError
from harness.model_apis import BadRequest, Overrides, api_named
from tests.model_apis.calls import EVENTS, JSON, TEXT, TRANSLATED, answer, by_name, open_exchange, scripted
from tests.scripted_model.clients import ANTHROPIC, CHAT, CLIENTS, GEMINI, RESPONSES

each_api = pytest.mark.parametrize("client", CLIENTS, ids=by_name)
COUNT_PATHS = {
    ANTHROPIC: "/v1/messages/count_tokens",
    RESPONSES: "/v1/responses/input_tokens",
    GEMINI: "/v1beta/models/m:countTokens",
}


@each_api
@pytest.mark.parametrize("stream", [True, False])
def test_bytes_pass_both_ways_and_are_metered(client, stream):
    body = json.dumps(client.body(stream, {}), indent=3).encode()
    response, spent = scripted(client, stream=stream)
    exchange = open_exchange(client, client, stream=stream, body=body, overrides=Overrides("m"))
    outcome = answer(exchange, *response.chunks, headers=response.headers)

    assert exchange.upstream_body is body
    assert (exchange.head, outcome.body) == ((200, response.headers), b"".join(response.chunks))
    reply = exchange.reply
    [call] = reply.tool_calls
    assert (reply.model, reply.text, call.name, json.loads(call.arguments)) == ("m", TEXT, "sh", {"command": TEXT})
    assert (reply.stop, reply.is_complete, reply.error) == ("tool_calls", True, None)
    assert (reply.spend.tokens, reply.spend.cache_read) == (spent.tokens, spent.cache_read)


@each_api
def test_each_event_and_comment_is_passed_on_at_once(client):
    exchange = open_exchange(client, client)
    exchange.begin(200, EVENTS)
    for part in [b": still thinking\n\n", *scripted(client)[0].chunks]:
        assert exchange.feed(part) == part


@each_api
@pytest.mark.parametrize("in_stream", [True, False])
def test_an_error_passes_unchanged(client, in_stream):
    response, _ = scripted(client, HttpError(429, "Wait.", headers={"Retry-After": "3"}, in_stream=in_stream))
    outcome = answer(open_exchange(client, client), *response.chunks, status=response.status, headers=response.headers)

    assert (outcome.exchange.head, outcome.body) == (response[:2], b"".join(response.chunks))
    error = outcome.exchange.reply.error
    assert (error.status, error.message, error.in_stream) == (429, "Wait.", in_stream)
    assert error.headers == {"retry-after": "3"}


def test_a_chat_stream_is_metered_though_the_client_does_not_ask_for_usage():
    response, spent = scripted(CHAT)
    exchange = open_exchange(CHAT, stream_options=None)
    outcome = answer(exchange, *response.chunks)

    assert json.loads(exchange.upstream_body)["stream_options"] == {"include_usage": True}
    assert exchange.reply.spend == spent
    assert b"usage" not in outcome.body
    assert outcome.body.endswith(b'"tool_calls"}]}\n\ndata: [DONE]\n\n')


def test_a_response_whose_items_come_only_at_the_end_is_read():
    [response] = scripted(RESPONSES, stream=False)[0].chunks
    event = b'data: {"type": "response.completed", "response": %s}\n\n' % response
    reply = answer(open_exchange(RESPONSES, RESPONSES), event).exchange.reply
    assert (reply.text, json.loads(reply.tool_calls[0].arguments)) == (TEXT, {"command": TEXT})


@pytest.mark.parametrize(
    ("client", "path", "target"),
    [
        (CHAT, "/x/../chat/completions?key=k", "/chat/completions"),
        (RESPONSES, "/admin/responses?a=b", "/responses"),
        (ANTHROPIC, "/v1/messages?beta=true&key=k", "/v1/messages?beta=true"),
        (ANTHROPIC, "/messages", "/v1/messages"),
        (GEMINI, "/models/m:streamGenerateContent?alt=sse&key=k", "/v1beta/models/m:streamGenerateContent?alt=sse"),
        (GEMINI, "/models/../../files#:generateContent", "/v1beta/models/..%2F..%2Ffiles%23:generateContent"),
    ],
)
def test_the_target_is_ours_and_not_the_clients(client, path, target):
    assert open_exchange(client, client, path=path).upstream_target == target


@pytest.mark.parametrize(("asked", "sent"), [(None, 2000), (9000, 2000), (100, 100)])
@pytest.mark.parametrize(
    ("client", "member"),
    [
        (CHAT, "max_tokens"),
        (ANTHROPIC, "max_tokens"),
        (RESPONSES, "max_output_tokens"),
        (GEMINI, "maxOutputTokens"),
    ],
    ids=by_name,
)
def test_overrides_hold_whether_or_not_the_request_is_translated(client, member, asked, sent):
    settings = {member: asked, "temperature": 1}
    members = {"generationConfig": settings} if client is GEMINI else settings
    overrides = Overrides("other", 2000, 0.0)
    passed, chat = (open_exchange(client, upstream, overrides=overrides, **members) for upstream in (client, CHAT))

    body = json.loads(passed.upstream_body)
    assert body.get("generationConfig", body).items() >= {member: sent, "temperature": 0}.items()
    assert "/other:" in passed.upstream_target if client is GEMINI else body["model"] == "other"
    assert json.loads(chat.upstream_body).items() >= {"model": "other", "max_tokens": sent, "temperature": 0}.items()
    assert passed.request.items() >= members.items()


@pytest.mark.parametrize(
    ("limit", "thinking"), [(2000, {"type": "enabled", "budget_tokens": 1999}), (500, {"type": "disabled"})]
)
def test_a_thinking_budget_stays_below_the_limit_on_output(limit, thinking):
    asked = {"max_tokens": 32000, "thinking": {"type": "enabled", "budget_tokens": 31999}}
    exchange = open_exchange(ANTHROPIC, ANTHROPIC, overrides=Overrides(max_output_tokens=limit), **asked)
    assert json.loads(exchange.upstream_body)["thinking"] == thinking


@pytest.mark.parametrize("client", TRANSLATED, ids=by_name)
def test_a_token_count_passes_through_or_is_estimated(client):
    def count(upstream, **members):
        return open_exchange(client, upstream, path=COUNT_PATHS[client], overrides=Overrides("m", 9), **members)

    def estimate(**members):
        return [*count(CHAT, **members).local_answer.values()][-1]

    passed = count(client)
    assert (passed.is_call, passed.local_answer, json.loads(passed.upstream_body)) == (False, None, passed.request)
    assert COUNT_PATHS[client].endswith(passed.upstream_target)
    assert answer(passed, b'{"n": 5}', headers=JSON).body == b'{"n": 5}'
    missing = answer(count(client), b"Not found", status=404)
    assert (missing.status, missing.documents) == (200, [count(CHAT).local_answer])
    assert 5000 < estimate(text="word " * 4000) < 5100
    assert estimate(image="A" * 4_000_000) < 2000


@pytest.mark.parametrize(("client", "upstream"), [(CHAT, ANTHROPIC), (RESPONSES, GEMINI), (ANTHROPIC, RESPONSES)])
def test_other_pairs_are_refused_with_the_way_round(client, upstream):
    with pytest.raises(BadRequest, match=f"speaks {client.name}.* to {upstream.name}.* openai-chat address"):
        open_exchange(client, upstream)


@each_api
def test_a_key_is_found_however_it_is_sent(client):
    api = api_named(client.name)
    ways = [(api_named(other.name).key_headers("k"), "") for other in CLIENTS]
    ways += [({"api-key": "k"}, ""), ({"authorization": "bearer  k"}, ""), ({}, "alt=sse&key=k")]
    assert {api.key_in(*way) for way in ways} == {"k"}
    assert api.key_in({"authorization": "Basic k"}, "monkey=k") is None


def test_only_headers_that_choose_features_are_forwarded():
    anthropic, openai = {"anthropic-version": "2099-01-01", "anthropic-beta": "a,b"}, {"openai-beta": "c"}
    private = ["authorization", "x-api-key", "x-goog-api-key", "cookie", "chatgpt-account-id", "openai-organization"]
    headers = anthropic | openai | dict.fromkeys(private, "secret")
    forwarded = [api_named(client.name).forwarded_headers(headers) for client in (ANTHROPIC, CHAT, RESPONSES, GEMINI)]
    assert forwarded == [anthropic, openai, openai, {}]


@each_api
def test_the_conversation_of_a_request(client):
    [message] = api_named(client.name).conversation(open_exchange(client).request)
    assert (message["role"], "Hi." in str(message)) == ("user", True)
