"""The records here are written for the tests. Recorded ones are replayed from fixtures/."""

import json
import tomllib

import pytest

from harness import HarnessError, RunSpec, SubprocOutcome, build_command, parse_output, run
from harness.adapters.codex import MAX_PROMPT_CHARACTERS, CodexOptions
from tests.support.agents import say

THREAD = "01a2aeb6-ca24-71d2-b1aa-f870d1f96543"
STARTED = {"type": "thread.started", "thread_id": THREAD}
OBJECT = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}


def command(prompt="Go.", **fields):
    return build_command(RunSpec("codex", prompt, "/work", **fields))


def settings(planned):
    return tomllib.loads("\n".join(planned.args[at + 1] for at, arg in enumerate(planned.args) if arg == "-c"))


def usage(tokens_in):
    return {"input_tokens": tokens_in, "output_tokens": 0}


def call(tokens_in, *, thread=THREAD, turn="now", thread_total=None):
    payload = {"thread_id": thread, "turn_id": turn, "root_turn_id": turn, "model": "gpt-5.4"}
    figures = {"usage": usage(tokens_in), "turn_token_usage": usage(tokens_in)}
    total = {"thread_token_usage": usage(thread_total or tokens_in)}
    return {"type": "token_usage_record", "payload": payload | figures | total}


def completed(tokens_in):
    return {"type": "turn.completed", "usage": usage(tokens_in)}


@pytest.fixture
def rollout(tmp_path):
    def write(*records, thread=THREAD):
        path = tmp_path / f"sessions/2026/01/02/rollout-2026-01-02T03-04-05-{thread}.jsonl"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(f"{json.dumps(record)}\n" for record in records))
        return path

    return write


@pytest.mark.parametrize(
    "fields",
    [
        {"resume": "a-thread-name"},
        {"prompt": "x" * (MAX_PROMPT_CHARACTERS + 1)},
        {"stdin": "data", "resume": THREAD},
        {"native_options": CodexOptions("read-only"), "permission_policy": "bypass"},
        {"native_options": CodexOptions("danger-full-access"), "permission_policy": "edit"},
    ],
    ids=lambda fields: next(iter(fields)),
)
def test_what_it_cannot_honour_is_refused_by_name(fields):
    with pytest.raises(HarnessError, match=f"^{next(iter(fields))}"):
        command(**fields)


def test_a_prompt_of_one_dash_is_text():
    assert command("-").stdin == "-"


def test_instructions_survive_toml():
    instructions = 'a "quote", \\, \x7f, \x1b, \u2028, 😀\r\n'

    assert settings(command(instructions=instructions)) == {"developer_instructions": instructions}


@pytest.mark.parametrize(
    "fields", [{"instructions": "é" * 100_000}, {"instructions": "New.", "resume": THREAD}], ids=["large", "resumed"]
)
def test_instructions_that_the_setting_cannot_carry_are_leased_and_not_cut(fields):
    planned = command(**fields)

    assert planned.instructions_file.name == "AGENTS.md"
    assert settings(planned)["project_doc_max_bytes"] > len(fields["instructions"].encode()) + 32_768


def test_a_schemas_objects_are_closed_for_strict_mode():
    nested = {"type": "object", "properties": {"all": {"type": "array", "items": OBJECT}}, "required": ["all"]}

    sent = json.loads(command(output_schema=nested).files[0].content)

    assert sent["additionalProperties"] is sent["properties"]["all"]["items"]["additionalProperties"] is False


@pytest.mark.parametrize(
    "schema", [OBJECT | {"required": []}, OBJECT | {"additionalProperties": True}, {"type": "object"}, {"enum": [1]}]
)
def test_a_schema_that_strict_mode_rejects_is_asked_for(schema):
    args = command(output_schema=schema).args

    assert "--output-schema" not in args
    assert json.loads(args[-1].splitlines()[-1]) == schema


def test_calls_are_priced_apart_since_their_sum_would_be_long_context(stub, rollout, tmp_path):
    def cost(*calls):
        rollout(*map(call, calls))
        return run(stub.spec(say(STARTED), say(completed(sum(calls))), harness="codex", config_home=tmp_path)).cost_usd

    assert cost(200_000, 200_000) == pytest.approx(2 * cost(200_000))
    assert cost(400_000) > cost(200_000, 200_000)


def test_a_resumed_run_counts_its_own_calls_and_its_subagents(stub, rollout, tmp_path):
    path = rollout(call(5000, turn="earlier"))
    nested = {"type": "event_msg", "payload": {"item": {"agent_thread_id": "nested"}}}
    rollout(call(5000), call(700, thread="child", turn="earlier"), call(30, thread="child"), nested, thread="child")
    rollout(call(4, thread="nested"), thread="nested")
    spawned = {"type": "item.completed", "item": {"type": "collab_tool_call", "receiver_thread_ids": ["child"]}}
    output = [say(STARTED), f"{say(call(100))} >> {path}", say(spawned), say(completed(5100))]

    assert run(stub.spec(*output, harness="codex", config_home=tmp_path, resume=THREAD)).tokens_in == 134


def test_a_resumed_run_that_a_host_executed_counts_its_own_turn(rollout, tmp_path):
    rollout(call(5000), call(100, thread_total=5100), call(9, thread_total=5109))
    outcome = SubprocOutcome(exit_code=0, stdout="\n".join(map(json.dumps, [STARTED, completed(5100)])))

    assert parse_output(RunSpec("codex", "Go.", "/work", config_home=tmp_path, resume=THREAD), outcome).tokens_in == 100


@pytest.mark.parametrize(
    ("info", "kind"),
    [
        ("context_window_exceeded", "limit"),
        ("usageLimitExceeded", "rate-limit"),
        ({"http_connection_failed": {"http_status_code": 401}}, "auth"),
        ({"responseStreamDisconnected": {"httpStatusCode": None}}, "provider"),
        ("other", "agent"),
    ],
)
def test_its_own_name_for_an_error_outranks_the_wording(stub, rollout, tmp_path, info, kind):
    error = {"message": "In words that no table has.", "codex_error_info": info}
    rollout({"type": "event_msg", "payload": {"type": "task_complete", "error": error}})
    failed = {"type": "turn.failed", "error": {"message": error["message"]}}

    assert run(stub.spec(say(STARTED), say(failed), harness="codex", config_home=tmp_path)).failure.kind == kind


@pytest.mark.parametrize(
    ("output", "kind"),
    [
        ("echo 'Not inside a trusted directory and --skip-git-repo-check was not specified.' >&2", "permission"),
        (say({"type": "turn.failed", "error": {"message": "We're currently experiencing high demand"}}), "provider"),
        (say({"type": "turn.failed", "error": {"message": "You've hit your usage limit."}}), "rate-limit"),
    ],
    ids=["no repository", "500", "quota"],
)
def test_failures_that_carry_no_status(stub, output, kind):
    assert run(stub.spec(output, "exit 1", harness="codex")).failure.kind == kind
