"""What the adapters that are built from documentation have in common."""

import pytest

from harness import HarnessError, RunSpec, build_command, get_capabilities, run

DOCUMENTED = ["amp", "auggie", "cursor", "goose", "kiro", "openclaude", "qoder", "swe-agent"]
LARGE = "word " * 60_000


def plan(name, prompt="Go.", **fields):
    return build_command(RunSpec(name, prompt, "/work", model=None if name == "amp" else "gpt-5.4", **fields))


def texts_outside_argv(command):
    return [command.stdin or "", *(file.content for file in command.files)]


@pytest.mark.parametrize("name", DOCUMENTED)
def test_read_only_is_refused_since_it_is_not_proved(name):
    assert get_capabilities(name).evidence == "documented"
    with pytest.raises(HarnessError, match="does not support 'read-only'"):
        plan(name, permission_policy="read-only")


@pytest.mark.parametrize("name", DOCUMENTED)
@pytest.mark.parametrize("option", ["prompt", "instructions"])
def test_large_text_arrives_whole_and_outside_argv(name, option):
    command = plan(name, **{option: LARGE})

    assert sum(LARGE in text for text in texts_outside_argv(command)) == 1
    assert max(map(len, command.args)) < 1000


@pytest.mark.parametrize("name", DOCUMENTED)
def test_a_prompt_that_looks_like_a_flag_is_no_flag(name):
    command = plan(name, "--help")

    flags = command.args[: command.args.index("--")] if "--" in command.args else command.args
    assert "--help" not in flags
    assert any(text.endswith("--help") for text in [command.args[-1], *texts_outside_argv(command)])


@pytest.mark.parametrize("name", ["auggie", "cursor", "goose", "kiro", "qoder"])
def test_a_slash_command_is_refused_but_a_path_is_not(name):
    with pytest.raises(HarnessError, match=r"prompt: .* could run /clear "):
        plan(name, " /clear the cache")

    command = plan(name, "/etc/hosts is wrong")
    assert "/etc/hosts is wrong" in (command.stdin or command.args[-1])


@pytest.mark.real
@pytest.mark.parametrize("name", ["auggie", "qoder"])
def test_the_real_cli_takes_every_flag_and_says_that_it_is_logged_out(name, workdir, tmp_path):
    options = {"model": "auto", "effort": "high", "instructions": "Be brief.", "permission_policy": "bypass"}
    spec = RunSpec(name, "--help", workdir, config_home=tmp_path / "config", timeout_seconds=100, **options)

    result = run(spec)

    assert (result.failure.kind, result.termination) == ("auth", "exited"), result.failure
    assert (result.text, result.tokens_in, result.cost_usd) == (None, None, None)
    assert not list(workdir.iterdir())
