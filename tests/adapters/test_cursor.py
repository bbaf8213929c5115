import pytest

from harness import HarnessError, RunSpec, build_command, run
from tests.support.agents import START, say

FINISH = say({"type": "result", "subtype": "success", "usage": {"inputTokens": 10, "outputTokens": 2}})


def tool(subtype, call):
    return say({"type": "tool_call", "subtype": subtype, "call_id": "c", "tool_call": {"toolCallId": "c", **call}})


@pytest.mark.parametrize(
    ("fields", "granted"),
    [({}, set()), ({"trust_workdir": True}, {"--trust"}), ({"permission_policy": "bypass"}, {"--trust", "--force"})],
)
def test_authority_is_only_what_was_asked_for(fields, granted):
    assert set(build_command(RunSpec("cursor", "Go.", "/work", **fields)).args) & {"--trust", "--force"} == granted


def test_trust_alone_is_refused_on_a_terminal():
    with pytest.raises(HarnessError, match="trust_workdir"):
        build_command(RunSpec("cursor", "", "/work", trust_workdir=True), interactive=True)


def test_an_untrusted_folder_names_the_option(stub):
    failure = run(stub.spec("echo 'Workspace Trust Required' >&2; exit 1", harness="cursor")).failure

    assert failure.kind == "permission"
    assert "trust_workdir" in failure.message


def test_a_rejected_call_is_reported_though_the_run_succeeds(stub):
    call = tool("started", {"shellToolCall": {"args": {"command": "ls"}}})
    rejection = tool("completed", {"shellToolCall": {"result": {"rejected": {"reason": "no"}}}})

    result = run(stub.spec(START, call, rejection, FINISH, harness="cursor"))

    assert (result.ok, result.denied_tools) == (True, ["shell"])


def test_a_functions_arguments_are_decoded(stub):
    events = []
    call = tool("started", {"function": {"name": "search", "arguments": '{"query": "x"}'}})

    run(stub.spec(call, FINISH, harness="cursor", on_event=events.append))

    assert [(event.tool, event.input) for event in events if event.kind == "tool_call"] == [("search", {"query": "x"})]


def test_a_resumed_run_has_no_count_that_might_include_earlier_runs(stub):
    result = run(stub.spec(START, FINISH, harness="cursor", resume="session-1"))

    assert (result.ok, result.tokens_in) == (True, None)
