"""What differs from pi. The records here are written for the tests."""

import pytest

from harness import RunSpec, build_command, run
from harness.rehearsal import CallTool, Say, Shell, rehearse
from tests.support.agents import say

END = say({"type": "agent_end", "isTerminal": True})


def test_an_openai_model_takes_the_api_key_and_trust_needs_no_flag():
    args = build_command(RunSpec("omp", "Go.", "/work", model="gpt-5.4", trust_workdir=True)).args

    assert args == ["-p", "--mode", "json", "--allow-home", "--model", "openai/gpt-5.4", "--", "Go."]


def test_an_end_that_is_not_terminal_is_no_completion(stub):
    assert run(stub.spec(say({"type": "agent_end", "isTerminal": False}), harness="omp")).failure.kind == "incomplete"


@pytest.mark.parametrize(("details", "partial"), [({}, False), ({"async": {"state": "running"}}, True)])
def test_subagents_are_counted_or_else_usage_is_partial(stub, details, partial):
    details = {"usage": {"input": 7, "output": 3}, **details}
    task = say({"type": "tool_execution_end", "toolName": "task", "result": {"details": details}})

    result = run(stub.spec(task, END, harness="omp"))

    assert (result.ok, result.tokens_in, result.tokens_out, result.usage.partial) == (True, 7, 3, partial)


@pytest.mark.real
@pytest.mark.parametrize(
    ("policy", "written", "denied"), [("read-only", [], ["write", "bash"]), ("edit", ["edited"], ["bash"])]
)
def test_a_policy_holds_back_the_write_tool_and_the_shell(workdir, policy, written, denied):
    script = [CallTool("write", {"path": "edited", "content": "x"}), Shell("touch ran"), Say("Done.")]

    with rehearse(RunSpec("omp", "Go.", workdir, permission_policy=policy, timeout_seconds=100), script) as rehearsal:
        result = run(rehearsal.spec)

    assert [path.name for path in workdir.iterdir()] == written
    assert (result.failure, result.denied_tools) == (None, denied)
