import json
import os
import subprocess
from dataclasses import replace

import pytest

from harness import RunSpec, build_command, get_capabilities, list_adapters
from harness.hosts.shell import shell_line
from tests.support.cli import harness

AWKWARD = 'it\'s "$(touch ran)" `touch ran` !! \\n %s * é\t\x1b[31m\u202e\r\n\n'
REPORT = 'printf "%s\\0" "$PWD" "${NOTE-unset}" "${CLAUDECODE-unset}" "${OURS-unset}" "$(cat; echo .)" "$@"'


def shell(line, name="sh"):
    env = os.environ | {"CLAUDECODE": "1", "OURS": "ours"}
    done = subprocess.run([name, "-c", line], input=b"the host's", env=env, capture_output=True, timeout=60, check=True)
    return done.stdout.decode().split("\0")[:-1]


@pytest.mark.parametrize("name", ["sh", "bash"])
@pytest.mark.parametrize("text", ["plain", "it's $HOME `id` \\ !", AWKWARD])
def test_the_line_gives_the_program_exactly_the_command(stub, tmp_path, name, text):
    (folder := tmp_path / text.replace("/", "")).mkdir()
    command = build_command(stub.spec(REPORT, prompt=text, workdir=folder, env={"NOTE": text}))
    line = shell_line(command, interactive=False)

    assert line.isprintable()
    assert shell(line, name) == [str(folder), text, "unset", "ours", ".", *command.args]
    assert os.listdir(folder) == []


@pytest.mark.parametrize("is_file", [False, True])
def test_the_line_feeds_stdin(stub, is_file):
    command = build_command(stub.spec(f"[ -f /dev/stdin ] && printf 'file\\0'; {REPORT}", stdin=AWKWARD))

    seen = shell(shell_line(replace(command, stdin_is_file=is_file), interactive=False))

    assert (f"{AWKWARD}." in seen, "file" in seen) == (True, is_file)


def test_the_line_can_drop_the_environment_and_run_a_path_with_an_equals_sign(stub, tmp_path):
    program = stub.executable(REPORT).rename(tmp_path / "a=b")
    command = build_command(stub.spec(executable=program))

    assert shell(shell_line(command, interactive=False, inherit_env=False))[1:4] == ["unset"] * 3


@pytest.mark.parametrize("name", [name for name in list_adapters() if get_capabilities(name).supports("interactive")])
def test_every_interactive_mode_needs_no_prompt(name, tmp_path):
    command = build_command(RunSpec(name, "", tmp_path), interactive=True)

    assert (command.stdin, "" in command.args, command.cwd) == (None, False, tmp_path)


def test_an_interactive_line_leaves_stdin_to_the_agent(stub, workdir):
    done = harness(
        "command", "--interactive", "-h", "claude-code", "-d", workdir, "--executable", stub.executable(REPORT)
    )

    assert shell(done.stdout)[4:] == ["the host's."]


def test_a_command_that_needs_files_has_json_but_no_line(workdir):
    spec = {
        "harness": "codex",
        "prompt": "Go.",
        "workdir": str(workdir),
        "instructions": "x",
        "instructions_via": "file",
    }

    as_json = harness("command", "--spec", "-", "--json", input=json.dumps(spec))
    as_line = harness("command", "--spec", "-", input=json.dumps(spec))

    assert as_json.json["files"][0]["path"] == str(workdir / "AGENTS.md")
    assert (as_line.status, as_line.stdout, "harness prepare" in as_line.stderr) == (2, "", True)
    assert os.listdir(workdir) == []


@pytest.mark.parametrize("verb", ["command", "prepare"])
def test_a_line_that_holds_the_callers_values_has_a_warning_without_them(verb, workdir, monkeypatch):
    flags = [verb, "Go.", "-h", "kilo", "-m", "gpt-5.4", "-d", workdir]
    plain = harness(*flags)
    monkeypatch.setenv("TOKEN", "sk-123")
    monkeypatch.setenv("KILO_CONFIG_CONTENT", '{"apiKey": "sk-456"}')

    done = harness(*flags, "--env", "TOKEN")

    assert (plain.status, plain.stderr, done.status) == (0, "", 0)
    assert "the value of KILO_CONFIG_CONTENT, TOKEN, which other users can read" in done.stderr
    assert "sk-" not in done.stderr
