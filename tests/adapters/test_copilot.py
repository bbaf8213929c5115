"""What is particular to Copilot. The records here are written for the tests."""

import json
import shlex

import pytest

from harness import HarnessError, RunSpec, SubprocOutcome, build_command, parse_output, run
from harness.adapters.copilot import CopilotOptions
from tests.support.agents import say

SESSION = "0f8fad5b-d9cb-469f-a165-70867728950e"


def plan(**fields):
    return build_command(RunSpec("copilot", "Go.", "/work", inherit_env=False, **fields))


def event(kind, **data):
    return say({"type": kind, "data": data})


def closing(exit_code=0):
    return {"type": "result", "sessionId": SESSION, "exitCode": exit_code}


def usage_line(tokens_in):
    usage = {"model": "gpt-5.4", "inputTokens": tokens_in, "outputTokens": 5, "cost": 1}
    return json.dumps({"type": "session.usage_record", "data": {"usage": usage}})


@pytest.fixture
def log(tmp_path):
    """The log of a session whose first run spent 900 tokens."""
    log = tmp_path / "session-state" / SESSION / "events.jsonl"
    log.parent.mkdir(parents=True)
    log.write_text(usage_line(900) + "\n")
    return log


def test_tool_patterns_are_passed_one_by_one():
    options = CopilotOptions(allow_tools=("write", "shell(git:*)"), deny_tools=("shell(git push)",))

    args = plan(native_options=options).args

    assert {"--allow-tool=write", "--allow-tool=shell(git:*)", "--deny-tool=shell(git push)"} <= set(args)


@pytest.mark.parametrize(
    ("field", "fields"),
    [
        ("native_options.allow_tools", {"native_options": CopilotOptions(["write"]), "permission_policy": "read-only"}),
        ("native_options.allow_tools", {"native_options": CopilotOptions("write")}),
        ("native_options.deny_tools", {"native_options": CopilotOptions(deny_tools=[" "])}),
        ("resume", {"resume": SESSION[:7]}),
        ("trust_workdir", {"resume": SESSION, "trust_workdir": True}),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(field, fields):
    with pytest.raises(HarnessError, match=f"^{field}"):
        plan(**fields)


def test_the_callers_own_instruction_folders_are_kept():
    command = plan(instructions="Be brief.", env={"COPILOT_CUSTOM_INSTRUCTIONS_DIRS": "/mine"})

    assert command.env["COPILOT_CUSTOM_INSTRUCTIONS_DIRS"] == f"/mine,{command.scratch}/instructions"


def test_an_abort_is_a_failure_though_it_reports_exit_code_0(stub):
    result = run(stub.spec(event("abort", reason="user_initiated"), say(closing()), harness="copilot"))

    assert (result.exit_code, result.failure.kind) == (0, "incomplete")


def test_a_denied_tool_leaves_the_run_ok(stub):
    call = event("tool.execution_start", toolCallId="1", toolName="bash")
    denial = event("tool.execution_complete", toolCallId="1", success=False, error={"code": "denied"})

    result = run(stub.spec(call, denial, say(closing()), harness="copilot"))

    assert (result.ok, result.denied_tools) == (True, ["bash"])


def test_a_subagents_message_is_not_the_answer(stub):
    aside = say({"type": "assistant.message", "agentId": "a", "data": {"content": "Aside."}})

    result = run(stub.spec(event("assistant.message", content="Done."), aside, say(closing()), harness="copilot"))

    assert result.text == "Done."


def test_being_logged_out_is_an_auth_failure(stub):
    complaint = "echo 'Error: No authentication information found.' >&2"

    assert run(stub.spec(complaint, "exit 1", harness="copilot")).failure.kind == "auth"


def test_a_resumed_run_counts_only_its_own_calls_and_no_premium_request_as_a_dollar(stub, log, tmp_path):
    call = f"echo {shlex.quote(usage_line(100))} >> {log}"

    result = run(stub.spec(call, say(closing()), harness="copilot", resume=SESSION, config_home=tmp_path))

    assert (result.tokens_in, result.cost_source) == (100, "estimated")


def test_a_hosts_resumed_run_has_unknown_usage_instead_of_the_whole_sessions(log, tmp_path):
    spec = RunSpec("copilot", "Go.", tmp_path, resume=SESSION, config_home=tmp_path)

    result = parse_output(spec, SubprocOutcome(exit_code=0, stdout=json.dumps(closing())))

    assert (result.ok, result.tokens_in) == (True, None)
