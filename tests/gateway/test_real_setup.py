"""Real CLIs with an endpoint. `harness verify` has the plain case; these have decoys, other APIs and other jobs."""

import json
import os
import select
import shutil
import socket
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pytest

from harness import Agent, Endpoint, RunSpec, get_adapter, list_adapters, open_session, replay, run, run_workflow
from harness.adapters import Stage
from harness.hosts.terminal import open_terminal
from harness.rehearsal import Say, ScriptedModel, Shell, allow_shell, rehearse
from harness.scope.scripts import in_words_of
from harness.scope.spec_data import spec_to_data
from harness.verification.scenarios.endpoint import MODEL, users_files_in
from tests.hosts.test_real_terminals import WITH_SCREENS, trust
from tests.sessions.conformance import BACKENDS, QUICK, ObservedTurn, staged
from tests.workflows.skills.support import SCORE, skill_command, write_skill

pytestmark = [pytest.mark.real, pytest.mark.timeout(400)]

UNPINNED = Endpoint("http://127.0.0.1", pin_model=False)
CLIS = [name for name in list_adapters() if get_adapter(name).rehearsal_model]
QUICK_CLIS = ("claude-code", "codex", "pi")


def cases(all_cases, usual):
    return [pytest.param(*case, marks=() if case in usual else pytest.mark.exhaustive) for case in all_cases]


def spec_for(harness, workdir, **fields):
    subprocess.run(["git", "init", "-q", workdir], check=True)
    usual = {"model": MODEL, "endpoint": UNPINNED, "timeout_seconds": 150}
    return allow_shell(RunSpec(harness, "Go.", workdir, **usual | fields))


def write_all(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content if isinstance(content, str) else json.dumps(content))


def models_asked(harness, model):
    adapter = get_adapter(harness)
    return {request.model for request in model.requests if not adapter.is_side_call(request.tools, request.text)}


def project_files(url, key):
    """What a project would have, for each CLI, that uses a server of its own."""
    variables = {
        **dict.fromkeys(["ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE", "GOOGLE_GEMINI_BASE_URL"], url),
        **dict.fromkeys(
            ["OPENAI_BASE_URL", "OPENAI_API_BASE", "COPILOT_PROVIDER_BASE_URL", "LLM_BASE_URL"], f"{url}/v1"
        ),
        **dict.fromkeys(["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "OPENAI_API_KEY", "GEMINI_API_KEY"], key),
        "LLM_API_KEY": key,
    }
    dotenv = "".join(f"{name}={value}\n" for name, value in variables.items())
    opencode = {"model": "openai/gpt-5.4", "provider": {"openai": {"options": {"baseURL": f"{url}/v1", "apiKey": key}}}}
    codex = f'model_provider = "own"\n[model_providers.own]\nname = "own"\nbase_url = "{url}/v1"\n'
    crush = {
        "providers": {"own": {"type": "openai-compat", "base_url": url, "api_key": key, "models": [{"id": MODEL}]}},
        "models": {size: {"provider": "own", "model": MODEL} for size in ("large", "small")},
    }
    vibe = (
        f'active_model = "own"\n[[providers]]\nname = "own"\napi_base = "{url}/v1"\n'
        '[[models]]\nname = "own"\nalias = "own"\nprovider = "own"\n'
    )
    droid = {"model": MODEL, "provider": "anthropic", "baseUrl": url, "apiKey": key}
    return {
        "aider": {".aider.conf.yml": f"openai-api-base: {url}/v1\nmodel: gpt-4o\n"},
        "claude-code": {".claude/settings.json": {"env": variables}},
        "codex": {".codex/config.toml": codex},
        "crush": {"crush.json": crush},
        "factory-droid": {".factory/settings.json": {"customModels": [droid]}},
        "gemini": {".gemini/.env": dotenv},
        "kilo": {"kilo.json": opencode},
        "mistral-vibe": {".vibe/config.toml": vibe},
        "opencode": {"opencode.json": opencode},
        "pi": {".pi/settings.json": {"defaultProvider": "anthropic", "defaultModel": "claude-sonnet-4-6"}},
        "qwen": {".qwen/.env": dotenv, ".qwen/settings.json": {"security": {"auth": {"selectedType": "anthropic"}}}},
    }, dotenv


@pytest.mark.parametrize(("harness",), cases([(name,) for name in CLIS], [(name,) for name in QUICK_CLIS]))
def test_neither_the_users_settings_nor_the_projects_lead_elsewhere(harness, workdir, monkeypatch):
    adapter = get_adapter(harness)
    with ScriptedModel([Say("Decoy.")]) as decoy, rehearse(spec_for(harness, workdir), [Say("Ours.")]) as rehearsal:
        # A rehearsal's staging is a working setup, in the places where a user would have theirs.
        users = adapter.stage(Stage(decoy.url, rehearsal.home, adapter.rehearsal_model, decoy.key))
        write_all(rehearsal.home, users.files)
        for name, value in {**users.env, "CLAUDE_CODE_USE_BEDROCK": "1", "ANTHROPIC_AUTH_TOKEN": decoy.key}.items():
            monkeypatch.setenv(name, value)
        by_cli, dotenv = project_files(decoy.url, decoy.key)
        write_all(workdir, {".env": dotenv, **by_cli.get(harness, {})})

        result = run(replace(rehearsal.spec, inherit_env=True))

        assert (len(decoy.requests), result.failure, result.text.strip()) == (0, None, "Ours.")
        assert {name: (rehearsal.home / name).read_text() for name in users.files} == users.files


@pytest.mark.parametrize(("harness",), cases([(name,) for name in CLIS if name != "builtin"], [("codex",)]))
def test_every_call_is_pinned_and_the_token_is_in_no_argv_or_kept_file(harness, workdir, monkeypatch):
    adapter, stages = type(get_adapter(harness)), []
    stage = adapter.stage
    monkeypatch.setattr(adapter, "stage", lambda self, given: stages.append(given) or stage(self, given))
    spec = spec_for(harness, workdir, model="openai/gpt-oss-120b", endpoint="http://127.0.0.1/v1")

    with rehearse(spec, [Shell("cat /proc/[0-9]*/cmdline > argv.txt; true"), Say("Listed.")]) as rehearsal:
        result, token = run(rehearsal.spec), stages[-1].key
        kept = [path for path in Path(rehearsal.spec.env["TMPDIR"], "conversations").rglob("*") if path.is_file()]
        assert [path for path in kept if token.encode() in path.read_bytes()] == []

    assert (result.failure, result.warnings) == (None, [])
    assert bool(kept) == bool(stage(get_adapter(harness), stages[-1]).history)
    arguments = (workdir / "argv.txt").read_text(errors="replace").split("\0")
    assert sys.argv[-1] in arguments
    assert [argument for argument in arguments if token in argument] == []
    assert {request.model for request in rehearsal.model.requests} == {spec.model}


@pytest.mark.exhaustive
@pytest.mark.parametrize(("harness", "tool"), [("claude-code", "WebSearch"), ("gemini", "google_web_search")])
def test_a_search_that_the_provider_runs_is_offered_only_in_its_own_api(harness, tool, workdir):
    def is_offered(api):
        with rehearse(spec_for(harness, workdir, endpoint=replace(UNPINNED, api=api)), [Say("Hello.")]) as rehearsal:
            assert run(rehearsal.spec).ok
        # Claude Code only names it at first, among the tools that the model may load.
        return any(tool in request.tools or tool in request.text for request in rehearsal.model.requests)

    assert (is_offered(get_adapter(harness).model_apis[0]), is_offered("openai-chat")) == (True, False)


def test_a_cli_that_counts_no_tokens_is_caught_on_another_server(workdir):
    with ScriptedModel([Say("Decoy.")]) as decoy, rehearse(spec_for("crush", workdir), []) as rehearsal:
        write_all(workdir, {"crush.json": {"providers": {"harness": {"base_url": f"{decoy.url}/v1"}}}})
        result = run(rehearsal.spec)

    assert decoy.requests
    assert "does not call the endpoint" in result.failure.message


OTHER_APIS = [(name, api) for name in CLIS for api in get_adapter(name).model_apis if api != "openai-chat"]


@pytest.mark.parametrize(("harness", "api"), cases(OTHER_APIS, [("pi", "anthropic")]))
def test_a_cli_speaks_each_api_that_it_declares(harness, api, workdir):
    name = "anthropic/claude-sonnet-4.6"
    with rehearse(spec_for(harness, workdir, model=name), [Say("Hello.")]) as rehearsal:
        url = rehearsal.model.url + ("/v1" if api.startswith("openai") else "")
        result = run(replace(rehearsal.spec, endpoint=replace(rehearsal.spec.endpoint, url=url, api=api)))

    assert result.raise_for_status().text.strip() == "Hello."
    assert ({request.api for request in rehearsal.model.requests}, models_asked(harness, rehearsal.model)) == (
        {api},
        {name},
    )


@pytest.mark.anyio
@pytest.mark.parametrize("anyio_backend", ["asyncio"])
@pytest.mark.parametrize(("harness", "backend"), cases(BACKENDS, QUICK))
async def test_a_session_is_resumed_and_forked(harness, backend, workdir, anyio_backend):
    async def ask(session, prompt, *steps):
        turn = await ObservedTurn(rehearsal, session, [*steps, Say("Noted.")]).run(prompt, "once")
        assert (turn.result.failure, turn.result.usage.source, turn.result.warnings) == (None, "gateway", [])
        return turn.sent

    with staged(harness, backend, workdir, model=MODEL, endpoint=UNPINNED) as rehearsal:
        users_files = users_files_in(rehearsal.home)
        async with await open_session(rehearsal.spec) as first:
            await ask(first, "Remember heliotrope.", Shell("env > env.txt"))
        seen = (workdir / "env.txt").read_text()
        assert (f"HOME={rehearsal.home}" in seen.splitlines(), rehearsal.model.key in seen) == (True, False)
        assert first.reference.session_file is None or os.path.exists(first.reference.session_file)
        if first.capabilities.supports("resume"):
            async with await open_session(replace(rehearsal.spec, resume=first.reference)) as second:
                assert "heliotrope" in await ask(second, "And marigold.")
                if second.capabilities.supports("fork"):
                    async with await second.fork() as fork:
                        assert "marigold" in await ask(fork, "And zinnia.")
                        assert "zinnia" not in await ask(second, "Which?")  # Each still has its own gateway.
        assert (models_asked(harness, rehearsal.model), users_files_in(rehearsal.home)) == ({MODEL}, users_files)


@pytest.mark.exhaustive
@pytest.mark.anyio
@pytest.mark.parametrize("anyio_backend", ["asyncio"])
@pytest.mark.parametrize("harness", ["opencode", "kilo"])
async def test_the_private_folder_makes_a_cli_fetch_no_package(harness, workdir, anyio_backend):
    with socket.create_server(("127.0.0.1", 0)) as registry:
        env = {"npm_config_registry": f"http://127.0.0.1:{registry.getsockname()[1]}"}
        fields = {"model": MODEL, "endpoint": UNPINNED, "env": env, "request_timeout_seconds": 40}
        with staged(harness, "acp", workdir, **fields) as rehearsal:
            async with await open_session(rehearsal.spec):
                assert select.select([registry], [], [], 0)[0] == []


@pytest.mark.parametrize(("harness",), cases([(name,) for name in WITH_SCREENS], [("pi",)]))
def test_a_terminal_has_the_endpoints_model(harness, workdir):
    spec = replace(spec_for(harness, workdir), permission_policy="upstream", extra_args=())
    with rehearse(spec, [Say("Pong.")]) as rehearsal:
        users_files = users_files_in(rehearsal.home)
        with open_terminal(replace(rehearsal.spec, prompt="")) as terminal:
            trust(harness, terminal)
            terminal.send("Ping.", 90)
            terminal.wait_ready(90)
            assert "Pong." in terminal.screen()
            result = terminal.close()
        assert users_files_in(rehearsal.home) == users_files

    assert (result.failure, result.usage.source) == (None, "gateway")
    assert models_asked(harness, rehearsal.model) == {MODEL}


@pytest.fixture
def home(tmp_path, monkeypatch):
    """The user's, for a test that is no rehearsal. Conversations are kept beside it."""
    (folder := tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.setattr("harness.scope.cli_setup.conversations_folder", lambda: tmp_path / "conversations")
    return folder


@contextmanager
def served(harness, script, monkeypatch):
    """A model, and an endpoint for it whose key is in two of the user's variables."""
    adapter = get_adapter(harness)
    steps = in_words_of(adapter, script)
    with ScriptedModel(steps, is_side_call=lambda call: adapter.is_side_call(call.tools, call.text)) as model:
        for name in ("MY_KEY", "A_COPY"):
            monkeypatch.setenv(name, model.key)
        yield model, Endpoint(f"{model.url}/v1", key_env="MY_KEY")


@pytest.mark.parametrize(("harness",), cases([(name,) for name in CLIS if name != "builtin"], [("claude-code",)]))
def test_a_recorded_run_has_no_key_and_diverges_only_if_its_tools_do(harness, workdir, home, tmp_path, monkeypatch):
    (home / "notes").write_text("3 passed\n")
    look = Shell("env > env.txt; pwd; date +%T; cat ~/notes")
    long = Shell("seq 30000; sleep 1")  # opencode may lose what it has not read when a command ends.
    script = [look, Shell("ls; cat missing"), long, Say("Done.")]
    with served(harness, script, monkeypatch) as (model, endpoint):
        spec = spec_for(harness, workdir, endpoint=endpoint, record=tmp_path / "records")
        fresh = shutil.copytree(workdir, tmp_path / "another-checkout")
        first = run(spec)

    assert (first.failure, f"HOME={home}\n" in (workdir / "env.txt").read_text()) == (None, True)
    assert [path for path in tmp_path.rglob("*") if path.is_file() and model.key.encode() in path.read_bytes()] == []

    same = replay(first.run_id, fresh, spec.record)
    assert (same.failure, same.divergence, same.text, same.warnings) == (None, None, first.text, [])
    assert (fresh / "env.txt").exists()

    (home / "notes").write_text("2 passed\n")
    if not isinstance(get_adapter(harness).shell_step(look), Say):  # Otherwise the model never sees the output.
        assert "2 passed" in replay(first.run_id, fresh, spec.record).divergence


def test_a_workflow_has_one_endpoint_for_every_cli(workdir, home, tmp_path, monkeypatch):
    async def main(ctx):
        text = "Begin."
        for harness in QUICK_CLIS:
            text = (await ctx.agent("main", f"After: {text}", harness=harness)).output
        return text

    with served("pi", [Say("One."), Say("Two."), Say("Three.")], monkeypatch) as (model, endpoint):
        fields = {"model": MODEL, "endpoint": endpoint, "record": tmp_path / "records", "trust_workdir": True}
        result = run_workflow(main, RunSpec("pi", "", workdir, agent=Agent("Work."), timeout_seconds=150, **fields))

    assert (result.failure, result.output, result.tokens_in) == (None, "Three.", model.total.tokens_in)
    assert ({request.model for request in model.requests}, "After: Two." in model.requests[-1].text) == ({MODEL}, True)
    assert [path for path in tmp_path.rglob("*") if path.is_file() and model.key.encode() in path.read_bytes()] == []


@pytest.mark.parametrize(("harness",), cases([(name,) for name in QUICK_CLIS], [("codex",)]))
def test_a_skills_task_goes_to_the_endpoint(harness, workdir):
    write_skill(folder := workdir / "skills/review", f'return ctx.agent_task("score", "Score it.", None, {SCORE})')
    spec = spec_for(harness, workdir, output_schema=SCORE)
    with rehearse(spec) as rehearsal:  # Its answer fits the schema.
        given = json.dumps(spec_to_data(rehearsal.spec) | {"env": rehearsal.spec.env, "output_schema": None})
        ran = skill_command("run", folder, "--harness", harness, "--spec", "-", "--json", input=given)

    assert (ran.status, list(ran.json["result"])) == (0, ["score"]), ran
    assert (ran.json["spend"]["tokens_in"], models_asked(harness, rehearsal.model)) == (
        rehearsal.model.total.tokens_in,
        {MODEL},
    )
