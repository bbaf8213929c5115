"""The key stays outside, and the gateway forwards only what it should, to where it should."""

import json
import shutil
import socket
import ssl
import subprocess
from dataclasses import replace

import pytest

from harness import Endpoint, HarnessError, RunSpec, run
from harness.gateway.providers import resolve_endpoint
from tests.gateway.support import KEY, LOOP, chat_reply, provider, spec_at
from tests.scripted_model.clients import send
from tests.support.cli import harness

CALL = {"model": "m", "messages": [{"role": "user", "content": "Hi."}]}
HEADER = "a-secret-in-a-header"


@pytest.fixture(autouse=True)
def no_proxies(monkeypatch):
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)


@pytest.mark.parametrize("variable", ["MY_KEY", "ANTHROPIC_API_KEY"])
@pytest.mark.parametrize("status", [200, 401])
def test_the_key_reaches_the_endpoint_and_nothing_else(stub, workdir, tmp_path, monkeypatch, status, variable):
    monkeypatch.setenv(variable, KEY)
    monkeypatch.setenv("A_COPY", f"Bearer {KEY}")

    def echo(call):
        secrets = f"{call.headers['authorization']} {call.headers['x-token']}"
        call.reply(chat_reply(secrets) if status == 200 else {"error": {"message": secrets}}, status, x_request_id=KEY)

    with provider(echo) as server:
        endpoint = {"key_env": variable, "headers": {"X-Token": HEADER}}
        result = run(spec_at(stub, server.url, "env", LOOP, endpoint=endpoint, record=tmp_path / "records"))

    [call] = server.seen
    assert (call.headers["authorization"], call.headers["x-api-key"]) == (f"Bearer {KEY}", None)
    kept = [path.read_text() for path in (tmp_path / "records").rglob("*") if path.is_file()]
    everything = json.dumps([result.to_dict(), kept])
    assert "ANTHROPIC_BASE_URL=" in everything and "Bearer [redacted] [redacted]" in everything
    assert KEY not in everything and HEADER not in everything


def test_only_model_calls_with_the_token_are_forwarded(gateway):
    assert gateway.url.startswith("http://127.0.0.1:")
    assert send(gateway, "/v1/chat/completions", CALL)[0] == 401
    assert send(gateway, "/v1/chat/completions", CALL, {"authorization": "Bearer another"})[0] == 401
    for method, path in [("POST", "/v1/files"), ("GET", "/v1/organization/keys"), ("DELETE", "/v1/models/m")]:
        assert send(gateway, path, CALL, gateway.token, method)[0] in (404, 501)
    assert send(gateway, "/v1/chat/completions", b'{"model": ', gateway.token)[0] == 400
    assert gateway.server.seen == []

    sneaky = {**gateway.token, "host": "elsewhere.test", "cookie": "a=b"}
    assert send(gateway, "/../admin/chat/completions?key=1", CALL, sneaky)[0] == 200

    [call] = gateway.server.seen
    assert (call.path, call.headers["cookie"], call.headers["authorization"]) == ("/v1/chat/completions", None, None)
    assert gateway.server.url.endswith(call.headers["host"])


def test_a_redirect_is_not_followed_nor_passed_on(gateway):
    with provider() as elsewhere:
        gateway.server.answer = lambda call: call.reply(b"", 307, location=f"{elsewhere.url}/v1/chat/completions")
        status, text = send(gateway, "/v1/chat/completions", CALL, gateway.token)
    assert (status, "redirect" in text, elsewhere.seen) == (502, True, [])


def test_the_users_proxy_is_for_the_endpoint_and_not_for_the_gateway(stub, monkeypatch):
    with provider() as proxy:
        monkeypatch.setenv("HTTP_PROXY", proxy.url)
        result = run(spec_at(stub, "http://model.test/v1", 'echo "$NO_PROXY" >&2', LOOP))
    assert (result.ok, result.stderr) == (True, "127.0.0.1\n")
    assert [call.path for call in proxy.seen] == ["http://model.test/v1/chat/completions"]


@pytest.mark.parametrize(
    ("host", "variables", "is_proxied"),
    [
        ("model.test", {"all_proxy": "{address}"}, True),
        ("model.test", {"HTTP_PROXY": "{url}", "NO_PROXY": "other.test"}, True),
        ("api.model.test", {"HTTP_PROXY": "{url}", "NO_PROXY": "other.test, model.test"}, False),
        ("model.test", {"HTTPS_PROXY": "{url}"}, False),
        ("localhost", {"HTTP_PROXY": "{url}"}, False),
        ("127.0.0.1", {"ALL_PROXY": "{url}"}, False),
    ],
)
def test_a_proxy_is_passed_by_for_this_machine_and_as_the_user_says(stub, monkeypatch, host, variables, is_proxied):
    resolve = socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda _, *rest, **more: resolve("127.0.0.1", *rest, **more))
    with provider() as proxy, provider() as server:
        for name, value in variables.items():
            monkeypatch.setenv(name, value.format(url=proxy.url, address=proxy.url.removeprefix("http://")))
        run(spec_at(stub, server.url.replace("127.0.0.1", host), max_retry_seconds=0)).raise_for_status()
    assert (len(proxy.seen), len(server.seen)) == ((1, 0) if is_proxied else (0, 1))


@pytest.mark.skipif(not shutil.which("openssl"), reason="it makes the certificate")
@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", None])
def test_a_certificate_is_trusted_only_if_the_user_trusts_it(stub, tmp_path, monkeypatch, variable):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = "openssl req -x509 -nodes -newkey rsa:2048 -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    (tls := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(certificate, key)
    monkeypatch.setenv(variable or "UNUSED", str(certificate))

    with provider(tls=tls) as server:
        result = run(spec_at(stub, server.url, max_retry_seconds=0))

    assert (result.ok, len(server.seen)) == ((True, 1) if variable else (False, 0))
    assert variable or "CERTIFICATE_VERIFY_FAILED" in result.failure.message


@pytest.mark.parametrize(
    ("fields", "problem"),
    [
        ({"endpoint": "olama"}, "Did you mean 'ollama'"),
        ({"endpoint": "localhost:8000"}, "expected an http or https address"),
        ({"endpoint": "http://127.0.0.256/v1"}, "expected an http or https address"),
        ({"endpoint": "http://xn--/v1"}, "expected an http or https address"),
        ({"endpoint": Endpoint("http://host.test/v1/", "anthropic")}, "without /v1"),
        ({"endpoint": Endpoint("http://host.test/v1beta", "gemini"), "harness": "gemini"}, "without /v1beta"),
        ({"endpoint": f"https://me:{KEY}@host.test/v1"}, "no credentials or query"),
        ({"endpoint": f"https://host.test/v1?key={KEY}"}, "no credentials or query"),
        ({"endpoint": "http://host.test/v1/chat/completions"}, "without /chat/completions"),
        ({"endpoint": Endpoint("http://host.test", key_env=KEY)}, "not the key itself"),
        ({"endpoint": Endpoint("http://host.test", key_env="NO_SUCH_KEY")}, "NO_SUCH_KEY is not set"),
        ({"endpoint": Endpoint("http://host.test", headers={"A": f"{KEY}\nB: c"})}, "one line of ASCII"),
        ({"endpoint": Endpoint("http://host.test", "openai")}, "endpoint.api: expected 'openai-chat' or"),
        ({"endpoint": Endpoint("http://host.test", "gemini")}, "translated only to openai-chat"),
        ({"endpoint": Endpoint("ollama", "gemini")}, "ollama speaks openai-chat, not gemini"),
        ({"endpoint": "ollama", "model": None}, "model: an endpoint needs one"),
        ({"endpoint": "ollama", "config_home": "/"}, "brings its own configuration"),
        ({"endpoint": "ollama", "harness": "amp", "model": None}, "amp takes no endpoint"),
        ({"endpoint": "ollama", "max_cost_usd": 1}, "no price is known for a-local-model"),
    ],
)
def test_an_endpoint_that_cannot_work_is_refused_without_a_secret(workdir, fields, problem):
    spec = RunSpec("claude-code", "Go.", workdir, model="a-local-model")
    with pytest.raises(HarnessError) as refusal:
        run(replace(spec, **fields))
    assert problem in refusal.value.message and KEY not in refusal.value.message


@pytest.mark.parametrize(
    ("name", "cli_api", "api", "ending"),
    [
        ("openai", "openai-responses", "openai-responses", "openai.com/v1"),
        ("openai", "anthropic", "openai-chat", "openai.com/v1"),
        ("anthropic", "anthropic", "anthropic", "anthropic.com"),
        ("Gemini", "anthropic", "openai-chat", "/v1beta/openai"),
    ],
)
def test_a_named_endpoint_speaks_the_clis_own_api_if_it_can(name, cli_api, api, ending):
    endpoint = resolve_endpoint(name, "a-cli", [cli_api])
    assert (endpoint.api, endpoint.url.endswith(ending), endpoint.key_env) == (api, True, f"{name.upper()}_API_KEY")


def test_the_flags_make_the_endpoint(stub):
    with provider() as server:
        spec = spec_at(stub, server.url)
        flags = ["--endpoint", server.url, "--endpoint-key-env", "K", "--endpoint-header", "X-Title: A=B"]
        flags += ["--endpoint-temperature", "0.5", "--max-model-calls", "1", "--executable", spec.executable]
        done = harness(
            "run", "-h", "claude-code", "-m", "any", "-d", spec.workdir, *flags, "--json", "Go.", env={"K": KEY}
        )

    [call] = server.seen
    assert (done.json["usage"]["source"], done.json["usage"]["calls"], done.json["model"]) == ("gateway", 1, "any")
    assert (call.headers["x-title"], call.body["temperature"], call.body["model"]) == ("A=B", 0.5, "any")
    assert "needs --endpoint" in harness("run", "-h", "codex", "--endpoint-api", "gemini", "--json", "Go.").refusal
