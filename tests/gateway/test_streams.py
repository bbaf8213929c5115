"""A reply is passed on as it comes and no faster than it is read, whatever its size and however many there are."""

import gzip
import json
import threading

import pytest

from bench.chat_server import PROMPT_TOKENS
from bench.gateway_run import PASSED_THROUGH, TRANSLATED, gateway_run
from bench.model_client import Route, many_streams, slow_reader
from harness.model_apis import MAX_BODY_BYTES
from tests.scripted_model.clients import send

CALL = {"model": "m", "max_tokens": 100, "messages": [{"role": "user", "content": "Hi."}]}


@pytest.mark.parametrize("api", [PASSED_THROUGH, TRANSLATED])
def test_each_word_arrives_before_the_endpoint_sends_the_next(gateway, api):
    words, heard, was_heard = ["One ", "two ", "three."], threading.Semaphore(0), []

    def event(**choice):
        return f"data: {json.dumps({'id': '1', 'choices': [{'index': 0, **choice}]})}\n\n".encode()

    def answer(call):
        call.reply(b"", **{"content-type": "text/event-stream"})
        for word in words:
            call.wfile.write(event(delta={"content": word}))
            was_heard.append(heard.acquire(timeout=10))
        call.wfile.write(event(delta={}, finish_reason="stop") + b"data: [DONE]\n\n")

    gateway.server.answer = answer
    route, received = Route(gateway.url, api, gateway.token["authorization"].split()[1]), []
    with route.connect() as connection:
        for word in route.words(route.post(connection, json.dumps(CALL | {"stream": True}).encode())):
            received.append(word)
            heard.release()

    assert (received, was_heard) == (words, [True] * len(words))


@pytest.mark.slow
@pytest.mark.parametrize("record", [False, True])
def test_a_slow_reader_holds_the_endpoint_back_and_memory_stays_flat(tmp_path, record):
    words, padding = 1000, 100_000
    seen, result = gateway_run(tmp_path, slow_reader, PASSED_THROUGH, record=record, words=words, padding=padding)

    assert (seen["gateway"]["intact"], result.usage.partial) == (words, False)
    assert seen["gateway"]["most_words_ahead"] < words / 2  # The kernel's buffers hold some.
    assert seen["gateway"]["growth_bytes"] < words * padding / 5


@pytest.mark.parametrize("api", [pytest.param(PASSED_THROUGH, marks=pytest.mark.slow), TRANSLATED])
def test_200_streams_at_once_lose_no_word_and_no_token(tmp_path, api):
    seen, result = gateway_run(tmp_path, many_streams, api, streams=200, words=10)

    assert (seen["gateway"]["whole"], result.usage.calls, result.usage.partial) == (200, 200, False)
    assert (result.tokens_in, result.tokens_out) == (200 * PROMPT_TOKENS, 200 * 10)


@pytest.mark.parametrize("encoding", ["identity", "gzip"])
def test_a_body_over_the_limit_is_refused_and_one_at_the_limit_is_not(gateway, encoding):
    def post(size):
        body = json.dumps(CALL).encode().ljust(size)
        body = gzip.compress(body, compresslevel=1) if encoding == "gzip" else body
        return send(gateway, "/v1/messages", body, {**gateway.token, "content-encoding": encoding})

    status, text = post(MAX_BODY_BYTES + 1)
    assert (status, "64 MiB" in json.loads(text)["error"]["message"], gateway.server.seen) == (413, True, [])
    assert (post(MAX_BODY_BYTES)[0], len(gateway.server.seen)) == (200, 1)
