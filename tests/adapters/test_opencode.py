"""The records here are written for the tests. Recorded ones are replayed from fixtures/."""

import json
import sqlite3
from contextlib import closing

import pytest

from harness import RunSpec, build_command, run
from harness.rehearsal import CallTool, Say, Shell, rehearse
from tests.support.agents import say

TOKENS = {"input": 100, "output": 10}


def part(type, **fields):
    return say({"type": type, "sessionID": "main", "part": fields})


def step(*parts, reason="stop", cost=0.5):
    closing = part("step_finish", reason=reason, tokens=TOKENS, cost=cost)
    return "\n".join([part("step_start", messageID="first"), *parts, closing])


@pytest.fixture
def play(stub, tmp_path):
    return lambda *output: run(stub.spec(*output, harness="opencode", env={"XDG_DATA_HOME": str(tmp_path)}))


def test_instructions_join_the_callers_own_configuration():
    own = {"OPENCODE_CONFIG_CONTENT": json.dumps({"instructions": ["own.md"], "share": "disabled"})}

    planned = build_command(RunSpec("opencode", "Go.", "/work", instructions="Be brief.", env=own))

    merged = {"instructions": ["own.md", str(planned.files[0].path)], "share": "disabled"}
    assert json.loads(planned.env["OPENCODE_CONFIG_CONTENT"]) == merged


def test_a_hosts_prompt_is_in_arguments_that_it_does_not_alter():
    command = build_command(RunSpec("opencode", 'Say  "hi" -v 2', "/work"))

    assert command.args[-6:] == ["--message", "Say", "", '"hi"', "--message=-v", "2"]


def test_the_database_gives_the_model_and_this_runs_subagents(play, tmp_path):
    messages = [("first", "main", 50), ("a", "child", 60), ("b", "grandchild", 60), ("c", "child", 9), ("d", "x", 60)]
    (tmp_path / "opencode").mkdir()
    with closing(sqlite3.connect(tmp_path / "opencode/opencode.db")) as database, database:
        database.execute("CREATE TABLE session (id, parent_id)")
        database.execute("INSERT INTO session VALUES ('child', 'main'), ('grandchild', 'child'), ('x', 'another')")
        database.execute("CREATE TABLE message (id, session_id, time_created, data)")
        for id, session, time in messages:
            data = {"providerID": "p", "modelID": "m", "time": {"created": time}, "tokens": TOKENS, "cost": 0.5}
            database.execute("INSERT INTO message VALUES (?, ?, ?, ?)", (id, session, time, json.dumps(data)))

    result = play(step())

    assert (result.model, result.tokens_in, result.cost_usd) == ("p/m", 300, 1.5)


def test_a_cost_of_zero_is_unknown(play):
    result = play(step(cost=0))

    assert (result.ok, result.tokens_in, result.cost_usd) == (True, 100, None)


def test_stopping_at_a_rejected_tool_is_a_failure_despite_exit_0(play):
    rejected = part("tool_use", tool="read", state={"error": "The user rejected permission to use this tool call."})

    result = play(step(rejected, reason="tool-calls"))

    assert (result.failure.kind, result.denied_tools) == ("permission", ["read"])


def test_a_step_that_used_a_tool_is_not_the_last_whatever_its_reason(play):
    assert play(step(part("tool_use", tool="bash"))).failure.kind == "incomplete"


def test_a_retry_shows_only_in_the_log(play):
    logged = """echo 'level=ERROR message="stream error" error.error="AI_APICallError: Rate limit reached"' >&2"""

    assert play(logged).failure.kind == "rate-limit"


def test_losing_the_race_to_create_the_database_is_retryable(play):
    assert play("echo 'Failed query: CREATE TABLE `workspace`' >&2; exit 1").failure.retryable


@pytest.mark.real
@pytest.mark.parametrize(
    ("name", "policy", "written"),
    [("opencode", "read-only", set()), ("opencode", "edit", {"edited"}), ("kilo", "edit", {"edited"})],
)
def test_a_policy_outranks_a_project_that_allows_everything(workdir, name, policy, written):
    (workdir / f"{name}.json").write_text(json.dumps({"permission": "allow"}))
    edit = CallTool("write", {"filePath": str(workdir / "edited"), "content": "x"})
    spec = RunSpec(name, "Go.", workdir, permission_policy=policy, timeout_seconds=100)

    with rehearse(spec, [edit, Shell("touch ran"), Say("Done.")]) as rehearsal:
        result = run(rehearsal.spec)

    assert {path.name for path in workdir.iterdir()} == {f"{name}.json", *written}
    assert "bash" in result.denied_tools
