"""The records here are written for the tests."""

import pytest

from harness import RunSpec, build_command, run
from harness.rehearsal import Say, rehearse
from tests.support.agents import say

SETTLED = say({"type": "agent_settled"})


def reply(text="", *, cost=0.5, **fields):
    usage = {"input": 10, "cacheRead": 5, "output": 2, "cost": {"total": cost}}
    message = {"role": "assistant", "model": "own", "content": [{"type": "text", "text": text}], "usage": usage}
    return say({"type": "message_end", "message": message | fields})


OVERLOADED = reply(stopReason="error", errorMessage="529 overloaded", usage={})
RETRY = say({"type": "auto_retry_start", "errorMessage": "529 overloaded"})


@pytest.mark.parametrize(
    ("asked", "passed"),
    [("gpt-5.4", "openai-codex/gpt-5.4"), ("openai/gpt-5.4", "openai/gpt-5.4"), ("claude-x", "anthropic/claude-x")],
)
def test_a_model_gains_its_provider(asked, passed):
    assert passed in build_command(RunSpec("pi", "Go.", "/work", model=asked)).args


@pytest.mark.parametrize(("prompt", "passed"), [("@a", " @a"), (" /mcp", "\u200b /mcp"), ("a @b /c", "a @b /c")])
def test_a_prompt_names_no_file_and_no_command(prompt, passed):
    assert build_command(RunSpec("pi", prompt, "/work")).args[-2:] == ["--", passed]


def test_stdin_is_set_apart_from_the_prompt():
    command = build_command(RunSpec("pi", "Go.", "/work", stdin="/mcp"))

    assert command.stdin + command.args[-1] == "\u200b/mcp\n\nGo."


def test_an_error_that_a_retry_overcomes_is_no_failure(stub):
    result = run(stub.spec(OVERLOADED, RETRY, say({"type": "agent_start"}), reply("Done."), SETTLED, harness="pi"))

    assert (result.failure, result.text) == (None, "Done.")


@pytest.mark.parametrize(("last", "kind"), [(OVERLOADED, "provider"), (reply("Half", stopReason="length"), "limit")])
def test_the_last_reply_decides_although_it_exits_0(stub, last, kind):
    assert run(stub.spec(reply("First."), last, SETTLED, harness="pi")).failure.kind == kind


def test_compaction_is_counted_and_a_cost_of_0_is_unknown(stub):
    compaction = say({"type": "compaction_end", "result": {"usage": {"input": 100, "output": 20}}})

    result = run(stub.spec(reply("Done.", cost=0), compaction, SETTLED, harness="pi"))

    assert (result.tokens_in, result.tokens_out, result.cost_usd) == (115, 22, None)


@pytest.mark.real
@pytest.mark.parametrize("name", ["pi", "omp"])
def test_instructions_do_not_hide_the_repositorys_addition_to_the_system_prompt(workdir, name):
    (workdir / f".{name}").mkdir()
    (workdir / f".{name}/APPEND_SYSTEM.md").write_text("The house rule.")
    spec = RunSpec(name, "Go.", workdir, instructions='Say "`${hi}`".', trust_workdir=True, timeout_seconds=100)

    with rehearse(spec, [Say("Done.")]) as rehearsal:
        assert run(rehearsal.spec).ok
        (request,) = rehearsal.model.requests

    assert "The house rule." in request.text
    assert spec.instructions in request.text
