"""What is particular to Crush. The databases here are written for the tests."""

import json
import sqlite3
from contextlib import closing

import pytest

from harness import RunSpec, SubprocOutcome, build_command, parse_output, prepare_command

STARTED = "INFO Created session for non-interactive run session_id=s-1\n"


@pytest.fixture
def spec(workdir):
    return RunSpec("crush", "Go.", workdir, model="gpt-5.4")


def result_of(spec, *, reason="end_turn", provider="anthropic", cost=0.25):
    """The result of a run that exits 0 after two replies, the last of which ends for `reason`."""
    with prepare_command(build_command(spec)) as prepared:
        folder = prepared.command.scratch / "crush"
        folder.mkdir()
        with closing(sqlite3.connect(folder / "crush.db", isolation_level=None)) as database:
            database.execute("create table sessions as select 's-1' id, ? cost, 99 prompt_tokens", [cost])
            database.execute("create table messages (session_id, role, parts, model, provider, finished_at)")
            for words, why in (("Looking.", "tool_use"), ("Done.", reason)):
                parts = [{"type": "text", "data": {"text": words}}, {"type": "finish", "data": {"reason": why}}]
                row = ["s-1", "assistant", json.dumps(parts), "m", provider, 1]
                database.execute("insert into messages values (?, ?, ?, ?, ?, ?)", row)
        outcome = SubprocOutcome(exit_code=0, stdout="Looking.Done.\n", stderr=STARTED)
        return parse_output(spec, outcome, command=prepared.command)


def test_the_helper_model_is_pinned(spec):
    args = build_command(spec).args

    assert args[args.index("--small-model") + 1] == "gpt-5.4"


def test_the_answer_is_the_last_reply_and_the_last_calls_tokens_are_not_the_runs(spec):
    result = result_of(spec)

    assert (result.ok, result.text, result.tokens_in, result.cost_usd) == (True, "Done.", None, 0.25)


@pytest.mark.parametrize("fields", [{"provider": "openai"}, {"cost": 0}])
def test_a_cost_that_cannot_be_trusted_is_unknown(spec, fields):
    assert result_of(spec, **fields).cost_usd is None


@pytest.mark.parametrize(("reason", "kind"), [("canceled", "incomplete"), ("max_tokens", "limit")])
def test_exit_code_0_is_no_success_unless_the_turn_ended(spec, reason, kind):
    assert result_of(spec, reason=reason).failure.kind == kind


def test_a_host_that_kept_only_the_output_gets_the_text(spec):
    result = parse_output(spec, SubprocOutcome(exit_code=0, stdout="One.\n\nTwo.\n", stderr=STARTED))

    assert (result.ok, result.text, result.session_id) == (True, "One.\n\nTwo.", "s-1")


def test_a_wrapped_complaint_is_read_whole(spec):
    stderr = "INFO Running in non-interactive mode\n\n   ERROR  \n\n  No providers   \n  configured.\n"

    failure = parse_output(spec, SubprocOutcome(exit_code=1, stderr=stderr)).failure

    assert (failure.kind, failure.message) == ("auth", "No providers configured.")
