"""What a program written for harness-cli relies on, as docs/migrating.md promises it."""

import json
from dataclasses import replace
from functools import reduce
from operator import getitem

import pytest

from harness import (
    HarnessError,
    RunSpec,
    VibeOptions,
    build_command,
    get_adapter,
    get_capabilities,
    list_adapters,
    parse_output,
    prepare_command,
    run,
    run_subprocess,
)
from harness.rehearsal import Say, rehearse
from tests.recording.cases import all_cases
from tests.recording.replaying import Replay
from tests.support.cli import harness

ANSWER = "All is in order."
AWKWARD = 'Say  "hi" 1.0 007 -x --help true \\" a\nb $& -- - end'
SESSION = object()
RAW = {
    "claude-code": {"type": "result", "result": ANSWER},
    "continue-cli": {"response": ANSWER, "status": "success"},
    "crush": {"sessionID": SESSION, "costSource": "reported"},
    "factory-droid": {"result": ANSWER, "is_error": False, "num_turns": 2, "type": "completion"},
    "gemini": {
        "response": ANSWER,
        "stats/models/gemini-2.5-pro/tokens/candidates": 100,
        "stats/models/gemini-2.5-pro/output_tokens": 100,
        "status": "success",
    },
    "hermes": {"session_id": SESSION},
    "kilo": {"sessionID": SESSION, "costSource": "reported"},
    "mini-swe-agent": {"info/exit_status": "Submitted", "exit_status": "Submitted"},
    "opencode": {"sessionID": SESSION, "costSource": "reported"},
    "swe-agent": {"info/exit_status": "submitted"},
}


def on_real(names):
    quick = ("claude-code", "codex", "pi")
    return [pytest.param(name, marks=() if name in quick else pytest.mark.exhaustive) for name in names]


def spec_for(name, prompt="Mend-the-fence.", **fields):
    model = "gpt-5.4" if get_capabilities(name).supports("model") else None
    return RunSpec(name, prompt, "/absent/project", **{"model": model} | fields)


@pytest.mark.parametrize("name", RAW)
def test_raw_has_harness_clis_keys_beside_the_clis_own(name, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    case = next(case for case in all_cases() if (case.harness, case.folder.name) == (name, "write"))
    replay = Replay(case, tmp_path)

    result, _ = replay.parse(replay.contents)

    expected = {path: replay.expected["session_id"] if value is SESSION else value for path, value in RAW[name].items()}
    assert {path: reduce(getitem, path.split("/"), result.raw) for path in expected} == expected


@pytest.mark.parametrize("name", list_adapters())
def test_a_hosts_command_needs_no_stdin(name):
    command = build_command(spec_for(name))

    assert command.stdin is None
    assert "Mend-the-fence." in " ".join([*command.args, *(file.content for file in command.files)])


@pytest.mark.real
@pytest.mark.parametrize("name", on_real(name for name in list_adapters() if get_adapter(name).rehearsal_model))
def test_a_host_that_executes_cmd_args_cwd_and_env_alone_gets_the_answer(name, workdir):
    spec = RunSpec(name, AWKWARD, workdir, instructions="Be brief.", trust_workdir=True)
    with rehearse(spec, [Say(ANSWER)]) as rehearsal, prepare_command(build_command(rehearsal.spec)) as prepared:
        command = prepared.command
        outcome = run_subprocess([command.cmd, *command.args], cwd=command.cwd, extra_env=command.env)
        result = parse_output(rehearsal.spec, outcome, command=command)

    assert (result.failure, result.text) == (None, ANSWER)
    assert any(AWKWARD in request.text and "Be brief." in request.text for request in rehearsal.model.requests)


@pytest.mark.parametrize("name", list_adapters())
def test_stdin_reaches_every_cli_that_can_read_it(name):
    assert build_command(spec_for(name, stdin="")).stdin is None
    if name in ("aider", "hermes", "kimi-code", "mini-swe-agent", "openhands", "swe-agent"):
        with pytest.raises(HarnessError, match=r"^stdin"):
            build_command(spec_for(name, stdin="The-log."))
    else:
        command = build_command(spec_for(name, stdin="The-log."))
        assert command.stdin == "The-log." or command.args[-1].endswith("Mend-the-fence.\n\nThe-log.")


@pytest.mark.real
@pytest.mark.exhaustive
@pytest.mark.parametrize("name", ["continue-cli", "copilot", "factory-droid", "mistral-vibe", "opencode"])
def test_emulated_stdin_follows_the_prompt(name, workdir):
    with rehearse(RunSpec(name, "Read this.", workdir, stdin="The log.")) as rehearsal:
        assert run(rehearsal.spec).ok

    assert any("Read this.\n\nThe log." in request.text for request in rehearsal.model.requests)


@pytest.mark.parametrize(
    ("fields", "is_openai"),
    [
        ({"env": {"OPENAI_API_KEY": "k"}}, True),
        ({"env": {"OPENAI_BASE_URL": "http://localhost", "CLAUDE_CODE_USE_GEMINI": "0"}}, True),
        ({"env": {"OPENAI_API_KEY": "k", "CLAUDE_CODE_USE_GEMINI": "1"}}, False),
        ({"env": {"OPENAI_API_KEY": "k"}, "extra_args": ["--provider=ollama"]}, False),
        ({}, False),
    ],
)
def test_openais_variables_in_the_spec_choose_openclaudes_provider(fields, is_openai, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "inherited")

    env = build_command(spec_for("openclaude", **fields)).env

    expected = ("1", "gpt-5.4") if is_openai else (None, None)
    assert (env.get("CLAUDE_CODE_USE_OPENAI"), env.get("OPENAI_MODEL")) == expected


@pytest.mark.parametrize(
    ("name", "fields", "words"),
    [
        ("cline", {}, '"graceful_signal": "SIGINT"'),
        ("cline", {}, '"CLINE_NO_AUTO_UPDATE": "1"'),
        ("copilot", {}, '"--no-remote-export"'),
        ("mistral-vibe", {"native_options": VibeOptions(agent="ask")}, '"--agent=ask"'),
        ("omp", {"config_home": "/absent/home"}, '"--profile", "default"'),
    ],
)
def test_a_cli_is_started_with_harness_clis_precautions(name, fields, words):
    assert words in json.dumps(build_command(spec_for(name, **fields)).to_dict())


def test_vibes_agent_may_not_displace_a_policys():
    with pytest.raises(HarnessError, match="conflicts with the read-only policy"):
        build_command(spec_for("mistral-vibe", native_options=VibeOptions(agent="x"), permission_policy="read-only"))


def test_a_command_has_harness_clis_attributes():
    spec = spec_for("codex", instructions="Be brief.", instructions_via="file")
    leased, private = build_command(spec), build_command(replace(spec_for("crush"), model=None))

    assert (leased.model, leased.directories, leased.instruction_content) == ("gpt-5.4", (), "Be brief.")
    assert (private.model, private.directories, private.instruction_content) == (None, (private.scratch,), None)


def test_capabilities_have_harness_clis_attributes():
    claude, pi = get_capabilities("claude-code", "cli"), get_capabilities("pi")

    assert (claude.native_options, claude.config_home_env) == ("claude-code", "CLAUDE_CONFIG_DIR")
    assert (claude.config_file_flag, pi.config_file_flag, pi.native_options) == ("--settings", None, None)
    assert (pi.backend, pi.streaming, pi.cancellation, pi.sessions) == ("cli", True, True, False)
    with pytest.raises(HarnessError, match="only 'cli'"):
        get_capabilities("pi", "rpc")


def test_the_names_are_listed_one_a_line():
    assert harness("list", "--names").stdout.splitlines() == list_adapters()
    assert harness("list", "codex", "--names", "--require", "resume").stdout == "codex\n"
