import pytest

from harness import HarnessError, RunSpec, build_command, run
from harness.adapters.kiro import KiroOptions
from tests.support.agents import say


def update(name, **fields):
    return say({"type": "sessionUpdate", "data": {"update": {"sessionUpdate": name, **fields}}})


def finish(**fields):
    return say({"type": "runFinished", "data": {"status": "success", "stopReason": "end_turn", **fields}})


@pytest.mark.parametrize(("tools", "value"), [("read,grep", "read,grep"), (["read", "grep"], "read,grep"), ((), "")])
def test_trusted_tools(tools, value):
    command = build_command(RunSpec("kiro", "Go.", "/work", native_options=KiroOptions(tools)))

    assert f"--trust-tools={value}" in command.args


def test_trusted_tools_contradict_bypass():
    with pytest.raises(HarnessError, match="trust_tools"):
        build_command(RunSpec("kiro", "Go.", "/work", permission_policy="bypass", native_options=KiroOptions("")))


def test_a_shell_escape_is_refused():
    with pytest.raises(HarnessError, match=r"^prompt"):
        build_command(RunSpec("kiro", "!ls", "/work"))


def test_a_wait_for_a_login_ends_the_run(stub):
    result = run(stub.spec("echo 'Opening browser...' >&2; sleep 50", harness="kiro"))

    assert (result.failure.kind, result.exit_code, result.timed_out) == ("auth", -1, False)


def test_a_login_spinner_explains_a_timeout(stub):
    result = run(stub.spec("printf '\\rOpening browser...'; sleep 50", harness="kiro", timeout_seconds=2))

    assert result.failure.kind == "auth"


@pytest.mark.parametrize(
    ("ending", "kind"),
    [({"stopReason": "max_tokens"}, "limit"), ({"stopReason": "refusal"}, "agent"), ({"status": "error"}, "agent")],
)
def test_a_turn_that_stops_short_is_a_failure(stub, ending, kind):
    assert run(stub.spec(finish(**ending), harness="kiro")).failure.kind == kind


def test_a_tool_has_one_result_however_many_updates(stub):
    events = []
    output = [{"type": "content", "content": {"type": "text", "text": "No such file"}}]
    updates = [
        update("tool_call", toolCallId="a", kind="read", status="completed", rawOutput={"lines": 2}),
        update("tool_call", toolCallId="b", kind="execute", _meta={"kiro": {"toolName": "shell"}}),
        update("tool_call_update", toolCallId="b", status="in_progress"),
        update("tool_call_update", toolCallId="b", status="failed", content=output),
    ]

    run(stub.spec(*updates, finish(), harness="kiro", on_event=events.append))

    results = [(event.tool, event.text, event.is_error) for event in events if event.kind == "tool_result"]
    assert results == [("read", '{"lines":2}', False), ("shell", "No such file", True)]


@pytest.mark.parametrize("required", [True, False])
def test_mcp_startup_is_required_only_when_asked(required):
    command = build_command(RunSpec("kiro", "Go.", "/work", native_options=KiroOptions(require_mcp_startup=required)))

    assert ("--require-mcp-startup" in command.args) == required
