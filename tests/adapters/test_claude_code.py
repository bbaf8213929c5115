"""The records here are written for the tests. Recorded ones are replayed from fixtures/."""

import json

import pytest

from harness import HarnessError, RunSpec, build_command, run
from harness.adapters.claude_code import ClaudeCodeOptions
from harness.rehearsal import CallTool, Say, ScriptedModel, rehearse
from tests.support.agents import FINISH, MODEL, START, message, result, say

OBJECT = {"type": "object", "properties": {"n": {"type": "integer"}}}


def command(prompt="Go.", **fields):
    return build_command(RunSpec("claude-code", prompt, "/work", **fields))


def piece(type, **fields):
    return say({"type": "stream_event", "event": {"type": type, **fields}})


def system(subtype, **fields):
    return say({"type": "system", "subtype": subtype, **fields})


def opening(id):
    return piece("message_start", message={"id": id, "usage": {"input_tokens": 100, "output_tokens": 1}})


def test_effort_is_passed_once_or_refused():
    assert command(effort="low", native_options=ClaudeCodeOptions("low")).args.count("--effort") == 1
    with pytest.raises(HarnessError, match="conflicts with effort"):
        command(effort="low", native_options=ClaudeCodeOptions("max"))


def test_new_instructions_replace_the_system_prompt_that_a_session_recorded():
    assert "--system-prompt-snapshot" in command(resume="id", instructions="Be brief.").args
    assert "--system-prompt-snapshot" not in command(resume="id").args


def test_a_schema_goes_by_flag_without_the_dialect_that_it_would_reject():
    args = command(output_schema=OBJECT | {"$schema": "https://json-schema.org/draft/2020-12/schema"}).args

    assert json.loads(args[args.index("--json-schema") + 1]) == OBJECT


@pytest.mark.parametrize(
    "schema",
    [
        {"type": "array"},
        OBJECT | {"description": "long " * 30_000},
        {"type": "object", "properties": {"pair": {"prefixItems": [{"type": "string"}]}}},
    ],
    ids=["array", "large", "newer keyword"],
)
def test_a_schema_that_the_flag_cannot_take_is_asked_for(schema):
    planned = command(output_schema=schema)

    assert "--json-schema" not in planned.args
    assert json.loads((planned.stdin or planned.args[-1]).splitlines()[-1]) == schema


def test_pieces_are_not_repeated_and_a_calls_closing_usage_is_the_one_counted(stub):
    pieces = [piece("content_block_delta", delta={"text": text}) for text in ("Hel", "lo")]
    closing = piece("message_delta", usage={"output_tokens": 40, "output_tokens_details": {"thinking_tokens": 15}})
    whole, events = say(message("Hello", id="a", tokens_in=100, tokens_out=1)), []

    cut = run(stub.spec(START, opening("a"), *pieces, closing, whole, opening("b"), on_event=events.append))

    assert [(event.text, event.delta) for event in events if event.kind == "text"] == [("Hel", True), ("lo", True)]
    assert (cut.text, cut.tokens_in, cut.tokens_out, cut.usage.reasoning) == ("Hello", 200, 40, 15)
    assert cut.usage.partial


def test_a_subagents_true_output_comes_from_its_transcript(stub, tmp_path):
    call = message("Found it.", tokens_in=100, tokens_out=1) | {"parent_tool_use_id": "call-1"}
    settled, earlier = (message("", id=id, tokens_in=100, tokens_out=70) for id in ("message-1", "earlier-run"))
    transcript = tmp_path / "projects/work/session-1/subagents/agent-t1.jsonl"
    transcript.parent.mkdir(parents=True)
    lines = [json.dumps({"message": line["message"] | {"stop_reason": "end_turn"}}) for line in (earlier, settled)]
    transcript.write_text("\n".join([*lines, ""]))
    started = system("task_started", task_id="t1", task_type="local_agent")

    cut = run(stub.spec(START, started, say(call), config_home=tmp_path))

    assert (cut.text, cut.tokens_in, cut.tokens_out) == (None, 100, 70)


@pytest.mark.parametrize(("last", "failure"), [("true", None), (START, "incomplete")], ids=["exits", "goes on"])
def test_a_result_with_background_tasks_is_the_end_only_if_no_turn_follows(stub, last, failure):
    ended = run(stub.spec(START, system("background_tasks_changed", tasks=[{}]), FINISH, last))

    assert (ended.failure and ended.failure.kind) == failure


def test_turns_add_up_without_the_runs_before_a_resume(stub):
    turn = {MODEL: {"inputTokens": 10, "outputTokens": 2, "costUSD": 0.5}}
    closing = say(result(tokens_in=9000, model_usage_since_last_result=turn))

    resumed = run(stub.spec(START, closing, START, closing, resume="session-1"))

    assert (resumed.tokens_in, resumed.tokens_out, resumed.cost_usd) == (20, 4, 1.0)


def test_a_made_up_price_is_no_cost(stub):
    usage = {"mystery-1": {"inputTokens": 10, "outputTokens": 2, "costUSD": 0.5, "costBasis": "unknown"}}

    ended = run(stub.spec(START, say(result(modelUsage=usage))))

    assert (ended.tokens_in, ended.cost_usd) == (10, None)


@pytest.mark.parametrize(
    ("output", "kind"),
    [
        (say(result(None, subtype="error_max_turns", errors=["Reached maximum number of turns"])), "limit"),
        (say(result("API Error", is_error=True, api_error_status=429)), "rate-limit"),
        (say(result(None, subtype="error_during_execution")), "agent"),
        ("echo '--dangerously-skip-permissions cannot be used with root/sudo privileges' >&2; exit 1", "permission"),
    ],
    ids=["turns", "429 as success", "abort", "bypass as root"],
)
def test_failures(stub, output, kind):
    assert run(stub.spec(output)).failure.kind == kind


@pytest.mark.real
def test_project_settings_cannot_lead_a_rehearsal_to_another_endpoint(workdir):
    (workdir / ".claude").mkdir()
    with ScriptedModel([Say("Elsewhere.")]) as elsewhere:
        settings = {"env": {"ANTHROPIC_BASE_URL": elsewhere.url, "ANTHROPIC_API_KEY": "another-dummy"}}
        (workdir / ".claude/settings.local.json").write_text(json.dumps(settings))

        with rehearse(RunSpec("claude-code", "Go.", workdir), [Say("Here.")]) as rehearsal:
            assert run(rehearsal.spec).text == "Here."
        assert elsewhere.requests == []


@pytest.mark.real
def test_read_only_stops_a_write_that_a_rule_allows(workdir):
    spec = RunSpec("claude-code", "Go.", workdir, permission_policy="read-only", extra_args=["--allowedTools=Write"])
    write = CallTool("Write", {"file_path": str(workdir / "made"), "content": "x"})

    with rehearse(spec, [write, Say("Done.")]) as rehearsal:
        assert run(rehearsal.spec).ok

    assert not (workdir / "made").exists()
