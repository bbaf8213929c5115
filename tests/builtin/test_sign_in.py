import base64
import hashlib
import json
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import parse_qsl

import httpx
import pytest

from harness import HarnessError
from harness.builtin.credentials import find_endpoint, load_sign_in, save_sign_in, sign_in_file
from harness.builtin.errors import AgentError
from harness.builtin.sign_in import SignIn, sign_in
from tests.builtin.support import message, reply
from tests.support.cli import finish, harness, started

TOKEN_PATH, MODEL_PATH = "/oauth/token", "/chatgpt/responses"


def unpadded(data):
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


def jwt(**claims):
    return f"head.{unpadded(json.dumps(claims).encode())}.signature"


ACCESS_TOKEN = jwt(exp=4_000_000_000)
IDENTITY = {"email": "user@example.invalid", "https://api.openai.com/auth": {"chatgpt_account_id": "account-1"}}
TOKENS = {"access_token": ACCESS_TOKEN, "refresh_token": "refresh-new", "id_token": jwt(**IDENTITY)}


def come_back(url, **fields):
    """What the browser does once the person has answered."""
    asked = httpx.URL(url).params
    callback = asked["redirect_uri"].replace("localhost", "127.0.0.1")
    return httpx.get(callback, params={"state": asked["state"]} | fields)


def store(expires_at=None):
    save_sign_in(old := SignIn("access-old", "refresh-old", "account-1", None, expires_at))
    return old


def test_login_status_and_logout(service):
    service.queue(TOKEN_PATH, TOKENS)
    with started("auth", "login", "--no-browser", "--port", 0, umask=0) as process:
        url = next(line for line in process.stderr if line.startswith(b"http")).decode().strip()
        assert come_back(url, code="forged", state="wröng").status_code == 400
        assert come_back(url, code="the-code").status_code == 200
        login = finish(process)

    assert (login.status, login.stdout) == (0, "✓ Signed in as user@example.invalid.\n")
    asked, (exchange,) = httpx.URL(url).params, service.received
    grant = dict(parse_qsl(exchange.body.decode()))
    assert url.startswith(f"{service.url}/oauth/authorize?")
    assert asked["code_challenge"] == unpadded(hashlib.sha256(grant.pop("code_verifier").encode()).digest())
    shared = {name: asked[name] for name in ("client_id", "redirect_uri")}
    assert grant == {"grant_type": "authorization_code", "code": "the-code", **shared}
    assert [path.stat().st_mode & 0o777 for path in (sign_in_file(), sign_in_file().parent)] == [0o600, 0o700]

    status = harness("auth", "status", "--json")
    stored = {"email": "user@example.invalid", "expires_at": 4_000_000_000, "path": str(sign_in_file())}
    assert (status.status, status.json) == (0, {"ok": True, "method": "chatgpt", "sign_in": stored})
    assert harness("auth", "logout", "--json").json == {"ok": True, "removed": True}
    status = harness("auth", "status")
    assert status.status == 1 and "harness auth login" in status.stdout


@pytest.mark.parametrize(
    ("callback", "tokens", "complaint"),
    [
        ({"error": "access_denied"}, TOKENS, "access_denied"),
        ({"code": "c"}, b"<html>", "did not send"),
        ({"code": "c"}, TOKENS | {"id_token": "not.a.jwt"}, "did not send"),
        (None, TOKENS, "nobody signed in"),
    ],
    ids=range(4),
)
def test_a_sign_in_that_fails_says_why(service, monkeypatch, callback, tokens, complaint):
    service.queue(TOKEN_PATH, tokens)
    monkeypatch.setattr("harness.builtin.sign_in.APPROVAL_TIMEOUT_SECONDS", 30 if callback else 0)

    with pytest.raises(AgentError, match=complaint):
        sign_in(lambda url: callback and come_back(url, **callback), port=0)


def test_a_port_in_use_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(AgentError, match="cannot listen"):
        sign_in(pytest.fail, port=taken.getsockname()[1])


def test_of_many_runs_only_one_renews_a_token_that_is_about_to_expire(service):
    store(expires_at=int(time.time()) + 60)
    service.queue(TOKEN_PATH, TOKENS)

    with ThreadPoolExecutor(6) as pool:
        tokens = {endpoint.token for endpoint in pool.map(find_endpoint, [None] * 6)}

    (renewal,) = service.received
    assert (renewal.json["grant_type"], renewal.json["refresh_token"]) == ("refresh_token", "refresh-old")
    assert (tokens, load_sign_in().refresh_token) == ({ACCESS_TOKEN}, "refresh-new")


def test_a_rejected_token_is_renewed_once(agent, service):
    store()
    for _ in range(2):
        service.queue(TOKEN_PATH, {"access_token": ACCESS_TOKEN})
    for body, status in ({}, 401), (reply(message("Hello.")), 200), ({}, 401), ({}, 401):
        service.queue(MODEL_PATH, body, status)

    assert agent().answer("Go.").text == "Hello."
    with pytest.raises(AgentError, match="401"):
        agent().answer("Go.")

    sent = [request.headers for request in service.at(MODEL_PATH)]
    assert [headers["Authorization"] for headers in sent] == ["Bearer access-old", *[f"Bearer {ACCESS_TOKEN}"] * 3]
    assert {headers["ChatGPT-Account-ID"] for headers in sent} == {"account-1"}
    assert load_sign_in().refresh_token == "refresh-old"


@pytest.mark.parametrize(("status", "kind"), [(400, "auth"), (503, "provider")])
def test_a_failed_renewal_keeps_the_sign_in_and_quotes_no_token(service, status, kind):
    old = store(expires_at=1)
    service.queue(TOKEN_PATH, {"error": "refresh-old is no good"}, status)

    with pytest.raises(AgentError) as error:
        find_endpoint()

    assert (error.value.failure.kind, load_sign_in()) == (kind, old)
    assert "refresh-old" not in f"{error.value} {old!r}"


def test_the_sign_in_is_never_sent_to_another_server(service, monkeypatch):
    store()
    monkeypatch.setenv("OPENAI_BASE_URL", f"{service.url}/local?version=2")

    endpoint = find_endpoint()

    assert (endpoint.url, endpoint.headers) == (f"{service.url}/local/responses?version=2", {})


@pytest.mark.parametrize(
    ("change", "complaint"),
    [({"version": 2}, "format version 2"), ({"access_token": 1}, "access_token"), ({"account_id": "a\nb"}, "damaged")],
)
def test_a_newer_or_damaged_file_is_refused(change, complaint):
    store()
    sign_in_file().write_text(json.dumps(json.loads(sign_in_file().read_text()) | change))

    with pytest.raises(HarnessError, match=complaint):
        load_sign_in()
