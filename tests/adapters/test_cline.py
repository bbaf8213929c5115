"""The records here are written for the tests."""

import pytest

from harness import HarnessError, RunSpec, build_command, run
from harness.adapters.cline import ClineOptions
from tests.support.agents import say


def event(**fields):
    return say({"type": "agent_event", "event": fields})


def finish(reason="completed", text="Done.", **fields):
    return say({"type": "run_result", "finishReason": reason, "text": text, **fields})


@pytest.mark.parametrize(
    ("prompt", "passed"), [("hello", "hello\n"), ("Go on.", "Go on."), ("/team x", "The task follows.\n\n/team x")]
)
def test_a_prompt_names_no_command(prompt, passed):
    assert build_command(RunSpec("cline", prompt, "/work")).args[-2:] == ["--", passed]


def test_native_options_are_passed_and_no_daemon_is_used():
    command = build_command(RunSpec("cline", "Go on.", "/work", native_options=ClineOptions("anthropic", False)))

    assert command.args == ["--json", "--act", "--provider=anthropic", "--auto-approve", "false", "--", "Go on."]
    assert command.env["CLINE_SESSION_BACKEND_MODE"] == "local"


def test_bypass_without_approval_is_refused():
    spec = RunSpec("cline", "Go.", "/work", permission_policy="bypass", native_options=ClineOptions(auto_approve=False))

    with pytest.raises(HarnessError, match=r"^native_options\.auto_approve"):
        build_command(spec)


@pytest.mark.parametrize(
    ("reason", "text", "kind"),
    [("aborted", "", "agent"), ("mistake_limit", "", "limit"), ("error", "Rate limit reached", "rate-limit")],
)
def test_any_other_ending_than_completed_fails_and_has_no_answer(stub, reason, text, kind):
    result = run(stub.spec(finish(reason, text), harness="cline"))

    assert (result.failure.kind, result.text) == (kind, None)


def test_a_denied_tool_is_named_and_is_no_failure(stub):
    call = {"contentType": "tool", "toolCallId": "1", "toolName": "editor"}
    denial = event(type="content_end", error='Tool "editor" requires approval in a TTY session', **call)

    result = run(stub.spec(event(type="content_start", **call), denial, event(type="error"), finish(), harness="cline"))

    assert (result.failure, result.denied_tools) == (None, ["editor"])


def test_calls_that_the_stream_left_out_make_usage_partial(stub):
    usage = event(type="usage", inputTokens=10, outputTokens=2, reasoningTokenCount=3)

    result = run(stub.spec(usage, finish(aggregateUsage={"inputTokens": 50}), harness="cline"))

    assert (result.tokens_in, result.tokens_out, result.usage.partial) == (10, 5, True)
