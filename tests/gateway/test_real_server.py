"""Real CLIs on a real model server, whose own counters are the witness for ours."""

import subprocess
from dataclasses import replace

import pytest

from harness import Endpoint, RunSpec, run
from tests.gateway.llama_server import ANSWER, KEY, MODEL, llama_server

pytestmark = [pytest.mark.real, pytest.mark.timeout(400)]

TRANSLATED = [("claude-code", "openai-chat"), ("codex", "openai-chat")]
PASSED_THROUGH = [("claude-code", "anthropic"), ("codex", "openai-responses"), ("pi", "openai-chat")]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with llama_server(tmp_path_factory.mktemp("llama")) as server:
        yield server


def spec_for(harness, api, workdir, server, key=KEY):
    subprocess.run(["git", "init", "-q", workdir], check=True)
    endpoint = Endpoint(server.url + ("" if api == "anthropic" else "/v1"), api, key_env="LLAMA_KEY")
    options = {"model": MODEL, "endpoint": endpoint, "env": {"LLAMA_KEY": key}, "timeout_seconds": 180}
    return RunSpec(harness, "What is the answer?", workdir, **options)


def run_beside_counters(spec, server):
    before = server.counters()
    result = run(spec)
    evaluated, written = (now - then for now, then in zip(server.counters(), before, strict=True))

    usage = result.usage
    assert (result.failure, result.text.strip(), usage.source, usage.partial) == (None, ANSWER, "gateway", False)
    assert (result.tokens_in - usage.cache_read, result.tokens_out) == (evaluated, written)
    return result


@pytest.mark.parametrize(("harness", "api"), TRANSLATED + PASSED_THROUGH)
def test_our_tokens_are_the_servers_own_and_a_resumed_run_finds_its_cache(harness, api, workdir, server):
    spec = spec_for(harness, api, workdir, server)

    first = run_beside_counters(spec, server)
    second = run_beside_counters(replace(spec, prompt="And again?", resume=first.session_id), server)

    assert 0.9 * first.tokens_in < second.usage.cache_read <= first.tokens_in + first.tokens_out


@pytest.mark.parametrize(("harness", "api"), TRANSLATED + PASSED_THROUGH)
def test_the_servers_refusals_are_known_by_kind(harness, api, workdir, tmp_path):
    with llama_server(tmp_path, context_tokens=256) as server:
        wrong_key = run(spec_for(harness, api, workdir, server, key="another-key"))
        too_long = run(spec_for(harness, api, workdir, server))
    assert (wrong_key.failure.kind, too_long.failure.kind) == ("auth", "limit")
