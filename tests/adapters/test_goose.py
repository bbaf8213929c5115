import sqlite3
from contextlib import closing

import pytest

from harness import HarnessError, RunSpec, build_command, run
from tests.support.agents import say


def said(words):
    return say({"type": "message", "message": {"role": "assistant", "content": [{"type": "text", "text": words}]}})


def complete(tokens_in=None, tokens_out=None):
    return say({"type": "complete", "input_tokens": tokens_in, "output_tokens": tokens_out})


def store(path, tokens_in, tokens_out):
    """A database in which the session `mine` has spent this much, beside a newer session."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("CREATE TABLE sessions (id, name, accumulated_input_tokens, accumulated_output_tokens)")
        database.execute("INSERT INTO sessions VALUES ('1', 'mine', ?, ?), ('2', 'x', 9, 9)", (tokens_in, tokens_out))


def test_a_new_session_is_named_so_that_it_can_be_resumed(stub):
    result = run(stub.spec('echo "$@" >&2', complete(), harness="goose"))

    assert f"--name {result.session_id} " in result.stderr


def test_only_bypass_sets_the_mode():
    assert "GOOSE_MODE" not in build_command(RunSpec("goose", "Go.", "/work")).env
    assert build_command(RunSpec("goose", "Go.", "/work", permission_policy="bypass")).env["GOOSE_MODE"] == "auto"
    with pytest.raises(HarnessError, match="GOOSE_MODE"):
        build_command(RunSpec("goose", "Go.", "/work", permission_policy="bypass", env={"GOOSE_MODE": "chat"}))


@pytest.mark.parametrize(("prompt", "start", "leased"), [("", "session", True), ("Go.", "run", False)])
def test_on_a_terminal_the_subcommand_depends_on_the_prompt(prompt, start, leased):
    command = build_command(RunSpec("goose", prompt, "/work", instructions="Be brief."), interactive=True)

    assert command.args[0] == start
    assert (command.instructions_file is not None, "--system=Be brief." in command.args) == (leased, not leased)


@pytest.mark.parametrize(
    ("words", "kind"),
    [
        ("Ran into this error: Rate limit exceeded.\n\nPlease retry if you think this is transient.", "rate-limit"),
        ("Network error: timed out\n\nPlease resend your message to try again.", "provider"),
        ("I've reached the maximum number of actions I can do without user input. Continue?", "limit"),
        ("Ran into this error: 401, and fixed it.", None),
    ],
)
def test_a_failure_in_the_agents_voice_is_no_answer(stub, words, kind):
    result = run(stub.spec(said(words), complete(), harness="goose"))

    assert (result.failure and result.failure.kind, result.text) == (kind, None if kind else words)


def test_a_tool_that_needs_approval_is_a_permission_failure(stub):
    refusal = "echo 'Error: Tool approval required in non-interactive mode' >&2; exit 1"

    assert run(stub.spec(refusal, harness="goose")).failure.kind == "permission"


@pytest.mark.parametrize(
    ("ending", "partial"),
    [(complete(1500, 70), False), (complete(4000, 90), True), ("exit 1", True)],
    ids=["finished", "with subagents", "cut short"],
)
def test_a_resumed_run_counts_only_what_it_added(stub, tmp_path, ending, partial):
    database, later = tmp_path / "goose/data/sessions/sessions.db", tmp_path / "later.db"
    store(database, 1000, 50)
    store(later, 1500, 70)

    spec = stub.spec(f"cp {later} {database}", ending, harness="goose", resume="mine", config_home=tmp_path / "goose")
    result = run(spec)

    assert (result.tokens_in, result.tokens_out, result.usage.partial) == (500, 20, partial)


def test_a_resumed_run_without_its_database_has_no_count(stub, tmp_path):
    result = run(stub.spec(complete(1500, 70), harness="goose", resume="mine", config_home=tmp_path))

    assert (result.ok, result.tokens_in) == (True, None)
