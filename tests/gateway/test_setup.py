"""What a CLI is given with an endpoint, and what is kept of it. The CLIs here are stubs."""

import json
import os
import shutil
import stat
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from harness import HarnessError, RunSpec, get_adapter, list_adapters, run, run_batch
from harness.adapters import Stage, Staging
from harness.records.conversations import Conversation, conversations_folder
from harness.scope.planning import make_plan
from tests.support.agents import START, init, say
from tests.support.cli import harness
from tests.support.processes import wait_until

ENDPOINT = {"endpoint": "http://127.0.0.1:1/v1", "model": "llama3.1:8b"}
CLIS = [name for name in list_adapters() if get_adapter(name).rehearsal_model]
NOTES = '"$CLAUDE_CONFIG_DIR/projects/notes"'


def environment_of(stub, **fields):
    result = run(stub.spec("env", **ENDPOINT | fields))
    return dict(line.partition("=")[::2] for line in result.stdout.splitlines()), result.warnings


def converse(stub, word, session="session-1", **fields):
    """Adds `word` to the stub's history, and returns all of that."""
    spec = stub.spec(say(init(session)), f"echo {word} >> {NOTES}", f"cat {NOTES} >&2", **ENDPOINT | fields)
    return run(spec).stderr.split()


def conversations():
    return list(conversations_folder().glob("*/*"))


@pytest.mark.parametrize("name", CLIS)
@pytest.mark.parametrize("model", ["qwen3-coder", "Qwen/Qwen3-32B", "llama3.1:8b", "anthropic/claude-sonnet-4.6"])
def test_any_name_is_planned_and_staged_with_no_token_in_argv(name, model, workdir):
    adapter, spec = get_adapter(name), RunSpec(name, "Go.", workdir, **ENDPOINT | {"model": model})
    make_plan(spec)
    if adapter.interactive_args is not None:
        make_plan(replace(spec, prompt=""), "terminal")

    assert adapter.model_apis
    for api in ("openai-chat", *adapter.model_apis):
        staging = adapter.stage(Stage("http://127.0.0.1:1", workdir, model, "the-token", api))
        assert (staging.model or model).endswith(model)
        assert "the-token" not in repr((staging.extra_args, staging.model))
        assert staging.history or not adapter.capabilities().supports("resume")
        assert not any(file.startswith(staging.history) for file in staging.files)


def test_the_users_sign_in_is_withheld_and_the_rest_is_not(stub, monkeypatch):
    accounts = ["ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CONFIG_DIR", "GROQ_API_KEY"]
    others = ["GITHUB_TOKEN", "https_proxy", "XDG_CONFIG_HOME", "AWS_PROFILE"]
    for name in accounts + others:
        monkeypatch.setenv(name, "http://127.0.0.1:2/theirs")

    seen, warnings = environment_of(stub)

    assert sorted(name for name, value in seen.items() if "theirs" in value) == sorted(others)
    assert (seen["HOME"], warnings) == (os.environ["HOME"], [])


def test_the_specs_env_is_passed_on_unless_it_chooses_an_account(stub):
    kept = {"CLAUDE_CODE_MAX_OUTPUT_TOKENS": "9", "GITHUB_TOKEN": "t", "OPENAI_API_KEY": "for-the-projects-tests"}

    seen, warnings = environment_of(stub, env={**kept, "CLAUDE_CODE_USE_VERTEX": "1"})

    assert (kept.items() <= seen.items(), "CLAUDE_CODE_USE_VERTEX" in seen) == (True, False)
    assert warnings == ["env: the endpoint takes the place of CLAUDE_CODE_USE_VERTEX"]


def test_the_users_settings_are_not_merged_into_ours(workdir, monkeypatch):
    monkeypatch.setenv("OPENCODE_CONFIG_CONTENT", '{"share": "auto"}')
    plan = make_plan(RunSpec("opencode", "Go.", workdir, permission_policy="edit", **ENDPOINT))
    assert "share" not in plan.command.env["OPENCODE_CONFIG_CONTENT"]


def test_an_adapter_that_declares_no_api_gets_its_home_and_a_warning(stub, monkeypatch):
    adapter = type(get_adapter("claude-code"))
    monkeypatch.setattr(adapter, "model_apis", ())
    monkeypatch.setattr(adapter, "stage", lambda _, stage: Staging(files={"settings": stage.url}))

    result = run(stub.spec('cat "$HOME/settings"', **ENDPOINT))

    assert result.stdout.startswith("http://127.0.0.1:")
    assert "temporary HOME" in result.warnings[0]


def test_only_a_resumed_run_has_an_earlier_ones_history(stub):
    assert converse(stub, "one") == ["one"]
    assert converse(stub, "other", "session-2") == ["other"]
    assert converse(stub, "two", resume="session-1") == ["one", "two"]

    for folder in conversations():
        assert stat.S_IMODE(folder.stat().st_mode) == 0o700
        assert len([path for path in folder.rglob("*") if path.is_file()]) == 3  # Its index, its id and the notes.


def test_a_session_whose_id_was_never_seen_is_found_by_its_file(stub):
    run(stub.spec('echo hi > "$CLAUDE_CONFIG_DIR/projects/a-session-never-seen.jsonl"', **ENDPOINT))
    resumed = stub.spec('cat "$CLAUDE_CONFIG_DIR"/projects/*', resume="a-session-never-seen", **ENDPOINT)
    assert run(resumed).stdout == "hi\n"


@pytest.mark.parametrize("session", ["unknown", "notes", "*" * 12, "..", "../ids/session-1", "x" * 5000])
def test_an_unknown_session_is_refused(stub, session):
    converse(stub, "one")
    with pytest.raises(HarnessError, match="resume: claude-code has no session"):
        converse(stub, "two", resume=session)


def test_a_conversation_of_format_1_is_still_resumed(stub):
    shutil.copytree(Path(__file__).with_name("conversations-1"), conversations_folder())
    assert converse(stub, "two", resume="session-1") == ["one", "two"]


def test_a_conversation_of_a_newer_format_is_refused_and_not_pruned(stub):
    converse(stub, "one")
    (conversations()[0] / "conversation.json").write_text('{"version": 2}')
    with pytest.raises(HarnessError, match="has format version 2"):
        converse(stub, "two", resume="session-1")
    assert harness("prune", "--keep-last", 0, "--json").json["conversations"] == []


def test_a_conversation_that_cannot_be_opened_is_not_resumed_empty(stub):
    converse(stub, "one")
    shutil.rmtree(history := conversations()[0] / "history")
    history.touch()
    with pytest.raises(HarnessError, match="resume: cannot open the conversation"):
        converse(stub, "two", resume="session-1")


def test_nothing_is_kept_of_a_batch_a_rehearsal_or_a_run_that_stored_nothing(stub, tmp_path):
    storing = stub.executable(START, f"mkdir -p $(dirname {NOTES}); echo hi > {NOTES}", f"cp {NOTES} {tmp_path}/ran")
    runs = [{"harness": "claude-code", "executable": str(storing), **ENDPOINT}]
    run_batch({"tasks": [{"id": "a", "prompt": "Go."}], "runs": runs}, tmp_path / "out")
    assert (tmp_path / "ran").exists()
    run(stub.spec(executable=storing, rehearse=True, **ENDPOINT))
    run(stub.spec(START, **ENDPOINT))

    assert conversations() == []


def test_a_data_folder_that_cannot_be_written_is_a_warning(stub, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("HARNESS_DATA_DIR", str(tmp_path / "file"))
    assert "cannot be kept for `resume`" in environment_of(stub)[1][0]


def test_a_user_with_no_home_gets_a_warning(stub, monkeypatch):
    monkeypatch.delenv("HARNESS_DATA_DIR")
    monkeypatch.setattr("platformdirs.user_data_dir", lambda name: f"~/.local/share/{name}")
    assert "cannot be kept for `resume`" in environment_of(stub)[1][0]


def test_prune_spares_the_young_the_last_and_the_live(stub):
    for age, session in enumerate(["young", "last", "old", "live"]):
        converse(stub, "one", session)
        (marker,) = conversations_folder().glob(f"*/*/ids/{session}")
        os.utime(marker.parents[1] / "conversation.json", (1000 - age, 1000 - age) if age else None)
    live = Conversation.find(conversations_folder(), "claude-code", "live")

    assert len(harness("prune", "--older-than", "1d", "--dry-run", "--json").json["conversations"]) == 2
    harness("prune", "--older-than", "1d", "--keep-last", 2)

    assert {path.name for path in conversations_folder().glob("*/*/ids/*")} == {"young", "last", "live"}
    live.close()


@pytest.mark.slow
def test_a_killed_caller_leaves_only_a_conversation_that_can_be_resumed(stub, tmp_path, workdir):
    (temporary := tmp_path / "tmp").mkdir()
    agent = stub.executable(f"echo one > {NOTES}", START, "sleep 60")
    spec = {"harness": "claude-code", "prompt": "Go.", "workdir": str(workdir), "executable": str(agent), **ENDPOINT}
    (tmp_path / "spec.json").write_text(json.dumps(spec))
    argv = [Path(sys.executable).with_name("harness"), "run", "--spec", tmp_path / "spec.json"]

    with subprocess.Popen(argv, env={**os.environ, "TMPDIR": str(temporary)}) as caller:
        try:
            wait_until(lambda: list(conversations_folder().glob("*/*/ids/*")))
        finally:
            caller.kill()

    wait_until(lambda: not os.listdir(temporary))
    assert converse(stub, "two", resume="session-1") == ["one", "two"]


def test_a_run_without_an_endpoint_imports_none_of_the_gateway(workdir):
    source = "import sys, harness; harness.run(harness.RunSpec('claude-code', 'Go.', '.', executable='true'))\n"
    modules = subprocess.check_output([sys.executable, "-c", source + "print(*sys.modules)"], cwd=workdir, timeout=60)
    assert [
        name for name in modules.split() if name.startswith((b"harness.gateway", b"harness.model_", b"httpx"))
    ] == []
