"""The databases in the plain tests are written for them, with the columns of hermes's that are read."""

import sqlite3
from contextlib import closing

import pytest

from harness import HarnessError, RunSpec, SubprocOutcome, build_command, parse_output, run
from harness.rehearsal import CallTool, Say, Shell, rehearse

CLOSE = "echo 'session_id: mine' >&2"
TABLES = """
    CREATE TABLE sessions (id, parent_session_id, source, title, model DEFAULT 'gpt-5.4', started_at DEFAULT 0);
    CREATE TABLE messages (id, session_id, timestamp, role, content, reasoning, tool_calls, tool_call_id,
        finish_reason);
    CREATE TABLE session_model_usage (session_id, input_tokens, model DEFAULT 'gpt-5.4', output_tokens DEFAULT 1,
        cache_read_tokens DEFAULT 0, cache_write_tokens DEFAULT 0, reasoning_tokens DEFAULT 0);
"""


def test_usage_has_side_calls_and_subagents_and_no_other_session_in_any_profile(stub, tmp_path):
    profile = tmp_path / "hermes/profiles/coder"
    profile.mkdir(parents=True)
    with closing(sqlite3.connect(profile / "state.db")) as database:
        database.executescript(f"""{TABLES}
            INSERT INTO sessions (id, parent_session_id) VALUES ('mine', NULL), ('child', 'mine'), ('newer', NULL);
            INSERT INTO session_model_usage (session_id, input_tokens)
            VALUES ('mine', 100), ('mine', 20), ('child', 3), ('newer', 4000);
        """)

    result = run(stub.spec("echo Done.", CLOSE, harness="hermes", config_home=tmp_path / "hermes"))

    assert (result.failure, result.text, result.session_id) == (None, "Done.", "mine")
    assert (result.tokens_in, result.tokens_out) == (123, 3)


def test_an_older_version_has_only_the_totals_of_a_session(stub, tmp_path):
    with closing(sqlite3.connect(tmp_path / "state.db")) as database:
        database.executescript(f"""{TABLES}
            DROP TABLE session_model_usage;
            ALTER TABLE sessions ADD input_tokens;
            INSERT INTO sessions (id, input_tokens) VALUES ('mine', 100);
        """)

    assert run(stub.spec("echo Done.", CLOSE, harness="hermes", config_home=tmp_path)).tokens_in == 100


@pytest.mark.parametrize(
    ("output", "kind"),
    [
        ("echo 'Reached maximum iterations (90). Requesting summary...'", "limit"),
        ("echo 'Error: HTTP 503: No.' >&2", "provider"),
    ],
)
def test_giving_up_is_a_failure_although_it_exits_0(stub, tmp_path, output, kind):
    result = run(stub.spec(output, CLOSE, harness="hermes", config_home=tmp_path))

    assert (result.exit_code, result.failure.kind, result.tokens_in) == (0, kind, None)


@pytest.mark.parametrize(
    ("session", "year", "kind"), [("mine", 2002, "rate-limit"), ("other", 2002, "timeout"), ("mine", 2000, "timeout")]
)
def test_only_this_runs_unanswered_retry_explains_a_timeout(workdir, tmp_path, session, year, kind):
    with closing(sqlite3.connect(tmp_path / "state.db")) as database:
        database.executescript(f"""{TABLES}
            INSERT INTO sessions (id) VALUES ('mine');
            INSERT INTO messages (id, session_id, timestamp) VALUES (1, 'mine', strftime('%s', '2001-01-01') + 0);
        """)
    (tmp_path / "logs").mkdir()
    retry = "agent.conversation_loop: API call failed (attempt 1/3) summary=HTTP 429: Wait."
    (tmp_path / "logs/errors.log").write_text(f"{year}-01-01 00:00:00,665 WARNING [{session}] {retry}\n")
    outcome = SubprocOutcome(exit_code=-1, termination="timed-out", stderr="session_id: mine")

    assert parse_output(RunSpec("hermes", "Go.", workdir, config_home=tmp_path), outcome).failure.kind == kind


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"instructions": "x" * 20_001, "instructions_via": "file"}, "instructions"),
        ({"instructions": "x" * 120_001}, "instructions"),
        ({"workdir": "/a:b", "permission_policy": "edit"}, "permission_policy"),
    ],
)
def test_what_it_would_cut_or_split_is_refused(fields, named):
    with pytest.raises(HarnessError, match=f"^{named}"):
        build_command(RunSpec(**{"harness": "hermes", "prompt": "Go.", "workdir": "/work"} | fields))


def test_neither_the_environment_nor_a_parent_agent_widens_a_policy():
    env = {"HERMES_WRITE_SAFE_ROOT": "/"}

    command = build_command(RunSpec("hermes", "Go.", "/work", permission_policy="edit", env=env))

    assert command.env["HERMES_WRITE_SAFE_ROOT"] == "/work"
    assert "HERMES_YOLO_MODE" in command.unset_env


@pytest.mark.real
@pytest.mark.parametrize(("policy", "written"), [("read-only", []), ("edit", ["inside"])])
def test_a_policy_confines_its_file_tools(workdir, policy, written):
    writes = [CallTool("write_file", {"path": path, "content": "x"}) for path in ("inside", "../outside")]
    spec = RunSpec("hermes", "Go.", workdir, permission_policy=policy)

    with rehearse(spec, [*writes, Shell("touch ran"), Say("Done.")]) as rehearsal:
        result = run(rehearsal.spec)

    assert [path.name for path in workdir.iterdir()] == written
    assert not (workdir.parent / "outside").exists()
    assert (result.failure, result.denied_tools) == (None, ["write_file"])
