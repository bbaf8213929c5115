import gzip
import json
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from harness.contract.script import CallTool, Say, Stall
from harness.model_apis import MAX_BODY_BYTES
from harness.scripted_model import ScriptedModel
from tests.scripted_model.clients import CHAT, connect, send
from tests.support.ordinary_user import OrdinaryUser

BODY = json.dumps({"model": "m"}).encode()

pytestmark = pytest.mark.filterwarnings("error::pytest.PytestUnhandledThreadExceptionWarning")


@pytest.fixture
def model():
    with ScriptedModel([Say("Hi.")]) as model:
        yield model


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def model_threads():
    return [thread for thread in threading.enumerate() if thread.name.startswith("harness-model-server")]


@pytest.mark.parametrize(
    ("path", "api"),
    [
        ("/messages", "anthropic"),
        ("/v1/v1/messages/", "anthropic"),
        ("/openai/deployments/d/chat/completions?api-version=1", "openai-chat"),
        ("/responses", "openai-responses"),
        ("/v1/models/m%3AgenerateContent?key=k", "gemini"),
    ],
)
def test_any_prefix_and_query_will_do(model, path, api):
    assert send(model, path, BODY, {"X-Api-Key": "dummy"})[0] == 200
    [request] = model.requests
    assert (request.api, request.model, request.headers["x-api-key"]) == (api, "m", "dummy")


@pytest.mark.parametrize(
    ("method", "path", "headers", "status", "key"),
    [
        ("POST", "/v1/messages/count_tokens", {}, 200, "input_tokens"),
        ("POST", "/v1/responses/input_tokens", {}, 200, "input_tokens"),
        ("POST", "/v1beta/models/m:countTokens", {}, 200, "totalTokens"),
        ("GET", "/v1/models", {}, 200, "data"),
        ("GET", "/v1/models", {"anthropic-version": "2023-06-01"}, 200, "has_more"),
        ("GET", "/v1beta/models", {}, 200, "models"),
        ("GET", "/v1/models/m", {}, 200, "id"),
        ("GET", "/", {}, 200, "status"),
        ("GET", "/v1/responses", {"Upgrade": "websocket"}, 426, "error"),
        ("GET", "/nowhere", {}, 404, "error"),
        ("POST", "/nowhere", {}, 404, "error"),
        ("DELETE", "/nowhere", {}, 501, "error"),
    ],
)
def test_other_requests_stay_outside_the_script(model, method, path, headers, status, key):
    answer = send(model, path, BODY if method == "POST" else None, headers, method)
    assert (answer[0], key in json.loads(answer[1])) == (status, True)
    assert model.requests == model.ledger == []


def test_one_connection_carries_a_probe_a_stream_and_a_large_chunked_gzip_body(model):
    prompt = "é\n" * 2_000_000 + "\ud83d"  # JavaScript clients can cut a string inside a character.
    packed = gzip.compress(json.dumps({"model": "m", "input": prompt}).encode(), 1)
    with connect(model) as connection:
        connection.connect()
        first_socket = connection.sock
        for request in [
            ("HEAD", "/"),
            ("POST", "/responses", json.dumps({"model": "m", "stream": True})),
            ("POST", "/responses", iter([packed[:99], packed[99:]]), {"Content-Encoding": "gzip"}),
            ("GET", "/models"),
        ]:
            connection.request(*request)
            response = connection.getresponse()
            response.read()
            assert (response.status, connection.sock) == (200, first_socket)

    assert model.requests[1].text == f"m\n{prompt}"


@pytest.mark.parametrize(
    ("body", "headers", "status", "problem"),
    [
        (b"{", {}, 400, "JSON"),
        (b"[]", {}, 400, "object"),
        (b"[" * 200_000, {}, 400, "JSON"),
        (b"{}", {}, 400, "name a model"),
        (b'{"model": "m", "tools": [1]}', {}, 400, "tools"),
        (BODY, {"Content-Encoding": "gzip"}, 400, "gzip"),
        (BODY, {"Content-Encoding": "zstd"}, 415, "zstd"),
        (b"", {"Content-Length": "-1"}, 400, "Content-Length"),
        (b"", {"Content-Length": str(MAX_BODY_BYTES + 1)}, 413, "64 MiB"),
        (b"%x\r\n" % (MAX_BODY_BYTES + 1) + bytes(MAX_BODY_BYTES + 1), {"Transfer-Encoding": "chunked"}, 413, "64 MiB"),
        (gzip.compress(bytes(2**20)) * 65, {"Content-Encoding": "gzip"}, 413, "64 MiB"),
    ],
    ids=lambda value: "body" if isinstance(value, bytes) else None,
)
def test_a_bad_request_is_refused_and_takes_no_step(body, headers, status, problem):
    with ScriptedModel([Say("a"), Say("b")]) as model:
        answer = send(model, "/v1/messages", body, headers)
        assert (answer[0], problem in json.loads(answer[1])["error"]["message"]) == (status, True)
        assert CHAT.ask(model).text == "a"


def test_a_schema_with_no_end_is_refused():
    with ScriptedModel([CallTool("t")]) as model:
        status, text = CHAT.post(model, **CHAT.asking_for({"$ref": "#"}))
    assert (status, "response format" in text, model.ledger) == (400, True, [])


def test_clients_at_once_each_get_their_own_step_and_counts():
    texts = [str(number) for number in range(30)]
    with ScriptedModel([Say(text) for text in texts]) as model, ThreadPoolExecutor(10) as pool:
        heard = list(pool.map(lambda _: CHAT.ask(model, stream=True), texts))

    assert sorted(reply.text for reply in heard) == sorted(texts)
    assert {reply.spend for reply in heard} == {entry.spend for entry in model.ledger}


def test_a_client_that_hangs_up_in_a_stall_leaves_the_next_step_for_its_retry():
    with ScriptedModel([Stall(3600), Say("a"), Say("b")]) as model:
        with connect(model) as connection:
            connection.request("POST", "/messages", BODY)
            wait_until(lambda: model.requests)
        wait_until(lambda: not [each for each in psutil.Process().net_connections() if each.status == "CLOSE_WAIT"])
        assert (model.ledger, CHAT.ask(model).text) == ([], "a")


def test_a_reply_is_in_the_ledger_before_it_is_read_and_may_be_left_unread():
    with ScriptedModel([Say("long " * 2_000_000), Say("b")]) as model:
        with connect(model) as connection:
            connection.request("POST", "/messages", json.dumps({"model": "m", "stream": True}))
            with connection.getresponse():
                assert len(model.ledger) == 1
        assert CHAT.ask(model).text == "b"


def test_closing_ends_a_stall_and_leaves_no_thread_or_socket():
    descriptors = psutil.Process().num_fds()
    model = ScriptedModel([Stall(float("inf"))])
    with connect(model) as idle, connect(model) as stalled:
        idle.connect()
        stalled.request("POST", "/messages", BODY)
        wait_until(lambda: model.requests)
        model.close()
        assert model_threads() == []
        with pytest.raises(ConnectionError):
            stalled.getresponse()

    model.close()
    assert psutil.Process().num_fds() <= descriptors
    assert model.ledger == []


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can become another user")
def test_another_user_is_served_only_with_this_servers_key(model, tmp_path):
    source = """
        import http.client, json, sys
        for method, path, headers in json.loads(sys.argv[2]):
            connection = http.client.HTTPConnection(sys.argv[1], timeout=60)
            connection.request(method, path, '{"model": "m"}' if method == "POST" else None, headers)
            print(connection.getresponse().status)
    """
    with ScriptedModel([]) as other:
        wrong = [{}, {"x-api-key": ""}, {"x-api-key": "d\xfcmmy"}, {"x-api-key": other.key}]
    refused = [*(("POST", "/v1/messages", headers) for headers in wrong), ("GET", "/v1/models", {})]
    served = [
        ("POST", "/v1/messages", {"X-Api-Key": model.key}),
        ("POST", "/v1/responses", {"Authorization": f"Bearer {model.key}"}),
        ("POST", "/v1beta/models/m:generateContent", {"X-Goog-Api-Key": model.key}),
        ("POST", f"/v1beta/models/m:generateContent?key={model.key}", {}),
    ]

    done = OrdinaryUser(tmp_path).python(source, model.url.removeprefix("http://"), json.dumps([*refused, *served]))

    assert done.stdout.split() == ["401"] * len(refused) + ["200"] * len(served), done.stderr
    assert len(model.requests) == len(served)


def test_another_process_of_this_user_may_send_any_key(model):
    source = f"import sys, urllib.request as r; r.build_opener(r.ProxyHandler({{}})).open(sys.argv[1], {BODY})"

    subprocess.run([sys.executable, "-c", source, f"{model.url}/v1/messages"], timeout=60, check=True)

    assert len(model.ledger) == 1
