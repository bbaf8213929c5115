"""A spec that cannot be honoured is refused by name, before anything is touched."""

import uuid
from pathlib import Path

import pytest

from harness import ClaudeCodeOptions, HarnessError, Price, RunSpec, build_command, run
from tests.support.agents import FINISH

INVALID = "invalid-options"


@pytest.mark.parametrize(
    ("fields", "code", "words"),
    [
        ({"harness": "claude"}, "unknown-harness", "Did you mean 'claude-code'"),
        ({"harness": "_base"}, "unknown-harness", "harness"),
        ({"backend": "rpc"}, "unsupported-backend", "backend"),
        ({"workdir": "/no/such/folder"}, INVALID, "workdir: /no/such/folder does not exist"),
        ({"workdir": __file__}, INVALID, "is not a folder"),
        ({"workdir": ""}, INVALID, "workdir: is empty"),
        ({"workdir": None}, INVALID, "workdir: expected text or a path"),
        ({"prompt": "a\0b"}, INVALID, "prompt: contains a NUL"),
        ({"prompt": " \n"}, INVALID, "prompt: is empty"),
        ({"prompt": "\ud83d"}, INVALID, "prompt: is not valid Unicode"),
        ({"prompt": b"Go."}, INVALID, "prompt: expected text"),
        ({"timeout_seconds": -1}, INVALID, "timeout_seconds: must be more than zero"),
        ({"timeout_seconds": 0}, INVALID, "timeout_seconds"),
        ({"timeout_seconds": float("nan")}, INVALID, "timeout_seconds"),
        ({"timeout_seconds": float("inf")}, INVALID, "timeout_seconds"),
        ({"timeout_seconds": "60"}, INVALID, "timeout_seconds: expected a number"),
        ({"timeout_seconds": True}, INVALID, "timeout_seconds"),
        ({"grace_seconds": None}, INVALID, "grace_seconds"),
        ({"max_tokens": 1.5}, INVALID, "max_tokens: expected a whole number"),
        ({"permission_policy": "yolo"}, INVALID, "'read-only'"),
        ({"trust_workdir": "no"}, INVALID, "trust_workdir"),
        ({"extra_args": "--verbose"}, INVALID, "extra_args: expected a list"),
        ({"extra_args": ["-n", 3]}, INVALID, "extra_args[1]"),
        ({"env": {"A": 1}}, INVALID, "env.A"),
        ({"env": {"": "x"}}, INVALID, "env"),
        ({"model": "--dangerously-skip-permissions"}, INVALID, "model"),
        ({"effort": "hihg"}, INVALID, "Did you mean 'high'"),
        ({"native_options": ClaudeCodeOptions(effort="huge")}, INVALID, "native_options.effort"),
        ({"native_options": {"effort": "low"}}, INVALID, "native_options"),
        ({"native_options": ClaudeCodeOptions(), "harness": "codex"}, INVALID, "CodexOptions"),
        ({"prices": {"m": Price(-1, 1)}}, INVALID, "prices.m.input"),
        ({"config_file": "/no/such/file"}, INVALID, "config_file"),
        ({"config_home": "/a", "env": {"CLAUDE_CONFIG_DIR": "/b"}}, INVALID, "config_home"),
        ({"output_schema": {"type": "objekt"}}, INVALID, "output_schema"),
        ({"output_schema": int}, INVALID, "pydantic"),
        ({"on_event": "print"}, INVALID, "on_event"),
        ({"harness": "gemini", "effort": "high"}, "unsupported-capability", "effort"),
        ({"prompt": "x" * 300_000, "stdin": "data"}, "unsupported-capability", "stdin"),
    ],
)
def test_refusals(fields, code, words, stub, workdir):
    with pytest.raises(HarnessError) as refusal:
        run(stub.spec("touch started", **fields))

    assert refusal.value.code == code
    assert words in refusal.value.message
    assert list(workdir.iterdir()) == []


@pytest.mark.parametrize("env", [{"KEY": b"secret"}, {"KEY": "secret\0"}, {"KEY=secret": ""}, "KEY=secret"])
def test_refusal_does_not_show_the_environment(env, stub):
    with pytest.raises(HarnessError) as refusal:
        run(stub.spec(env=env))

    assert "secret" not in refusal.value.message


def test_environment_is_in_no_repr_or_result(stub):
    spec = stub.spec(FINISH, env={"KEY": "secret"})

    assert "secret" not in f"{spec} {build_command(spec)} {run(spec).to_dict()}"


def test_environment_of_the_agent(stub, workdir, monkeypatch):
    for name in ("CLAUDECODE", "AMBIENT", "SHARED"):
        monkeypatch.setenv(name, "ambient")
    show = 'echo "$CLAUDECODE/$AMBIENT/$SHARED" >&2'

    assert run(stub.spec(show, env={"SHARED": "mine"})).stderr == "/ambient/mine\n"
    assert run(stub.spec(show, env={"CLAUDECODE": "mine"}, inherit_env=False)).stderr == "mine//\n"
    assert build_command(stub.spec()).env["PWD"] == str(workdir)


def test_run_keeps_the_prompt_out_of_argv(stub):
    result = run(stub.spec('echo "$@"', "cat >&2", prompt="a secret plan", instructions="a secret rule"))

    assert "secret" not in result.stdout
    assert result.stderr == "a secret plan"


def test_with_stdin_the_prompt_goes_another_way(stub):
    result = run(stub.spec('echo "$@"', "cat >&2", prompt="Summarise.", stdin="the data"))

    assert result.stdout.endswith("-- Summarise.\n")
    assert result.stderr == "the data"


def test_relative_paths_are_the_callers_not_the_workdirs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    command = build_command(RunSpec("claude-code", "Go.", "repo", executable="bin/claude", config_home="home"))

    assert (command.cwd, command.cmd) == (Path.cwd() / "repo", str(Path.cwd() / "bin/claude"))
    assert command.env["CLAUDE_CONFIG_DIR"] == str(Path.cwd() / "home")


def test_run_id_is_a_version_4_uuid(stub):
    run_id = build_command(stub.spec()).run_id

    assert (str(uuid.UUID(run_id)), uuid.UUID(run_id).version) == (run_id, 4)


def test_a_path_may_start_from_the_home_folder(monkeypatch):
    monkeypatch.setenv("HOME", "/home/someone")
    command = build_command(RunSpec("codex", "Go.", "~/repo", executable=Path("~/codex"), config_home="~/.work"))

    assert (command.cwd, command.cmd) == (Path("/home/someone/repo"), "/home/someone/codex")
    assert command.env["CODEX_HOME"] == "/home/someone/.work"
