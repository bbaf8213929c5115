"""The sessions here are written for the tests."""

import json

import pytest

from harness import HarnessError, RunSpec, build_command, run
from harness.rehearsal import CallTool, Say, Shell, rehearse
from tests.support.agents import say

NAME = "continue-cli"


def turn(prompt, tokens_in):
    usage = {"prompt_tokens": tokens_in, "completion_tokens": 1, "prompt_tokens_details": {"cached_tokens": 4}}
    return [{"message": {"role": "user", "content": prompt}}, {"message": {"usage": usage | {"model": "gpt-4o"}}}]


@pytest.fixture
def resume(stub, tmp_path):
    """Resumes the session "old", while the CLI saves forks of it, each as a prompt and its tokens."""
    (tmp_path / "sessions").mkdir()
    history = turn("Begin.", 5000)
    (tmp_path / "sessions/old.json").write_text(json.dumps({"history": history}))

    def resume(*, model=None, **forks):
        sessions = {name: {"sessionId": name, "history": history + turn(*fork)} for name, fork in forks.items()}
        saves = [f"{say(session)} > {tmp_path}/sessions/{name}.json" for name, session in sessions.items()]
        return run(stub.spec(*saves, "echo Done.", harness=NAME, resume="old", config_home=tmp_path, model=model))

    return resume


def test_a_fork_is_found_by_its_history_and_has_only_its_own_usage(resume):
    result = resume(ours=("Go.", 10), newer=("Another run's prompt.", 70))

    assert (result.text, result.session_id, result.tokens_in, result.usage.cache_read) == ("Done.", "ours", 10, 4)


def test_forks_that_cannot_be_told_apart_give_no_usage(resume):
    result = resume(ours=("Go.", 10), twin=("Go.", 70))

    assert (result.ok, result.session_id, result.tokens_in, len(result.warnings)) == (True, None, None, 1)


def test_a_hub_model_that_did_not_run_is_named(resume):
    (warning,) = resume(ours=("Go.", 10), model="owner/package").warnings

    assert warning.startswith("model: gpt-4o ran")


def test_an_unknown_session_fails_although_the_cli_would_start_afresh(stub, tmp_path):
    result = run(stub.spec("echo Done.", harness=NAME, resume="absent", config_home=tmp_path))

    assert result.stdout == ""  # It was never started.
    assert result.failure.message == "resume: continue-cli has no session 'absent'"


def test_a_hub_model_passes_unchanged():
    command = build_command(RunSpec(NAME, "Go.", "/work", model="owner/package"))

    assert (command.args, command.files) == (["--model", "owner/package", "-p", "--", "Go."], ())


def test_a_bare_model_gets_a_config_that_names_its_key_without_holding_it():
    spec = RunSpec(NAME, "Go.", "/work", model="gpt-5.4", env={"OPENAI_API_KEY": "k"}, inherit_env=False)

    (config,) = build_command(spec).files

    assert json.loads(config.content)["models"] == [
        {"name": "gpt-5.4", "model": "gpt-5.4", "provider": "openai", "apiKey": "${{ secrets.OPENAI_API_KEY }}"}
    ]


@pytest.mark.parametrize(
    "fields", [{"model": "own"}, {"model": "gpt-5.4", "config_file": "/config.yaml"}, {"prompt": " /compact"}]
)
def test_what_it_would_ignore_is_refused_by_name(fields):
    with pytest.raises(HarnessError, match=f"^{next(iter(fields))}: "):
        build_command(RunSpec(**{"harness": NAME, "prompt": "Go.", "workdir": "/work"} | fields))


@pytest.mark.parametrize(("env", "arguments"), [({}, "-p"), ({"NODE_ENV": "test"}, "-p -- Go.")])
def test_the_prompt_is_an_argument_where_it_would_skip_stdin(stub, env, arguments):
    assert run(stub.spec('echo "$@"', harness=NAME, env=env)).text == arguments


@pytest.mark.real
@pytest.mark.parametrize(("policy", "written", "denied"), [("read-only", [], "Write"), ("edit", ["edited"], "Bash")])
def test_a_policy_holds_back_the_write_tool_and_the_shell(workdir, policy, written, denied):
    script = [CallTool("Write", {"filepath": "edited", "content": "x"}), Shell("touch ran"), Say("Done.")]

    with rehearse(RunSpec(NAME, "Go.", workdir, permission_policy=policy, timeout_seconds=100), script) as rehearsal:
        result = run(rehearsal.spec)

    assert [path.name for path in workdir.iterdir()] == written
    assert (result.failure, result.denied_tools) == (None, [denied])
