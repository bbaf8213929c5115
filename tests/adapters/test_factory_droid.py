"""What is particular to Droid. The records here are written for the tests."""

import json

import pytest

from harness import HarnessError, Price, RunSpec, build_command, run
from harness.rehearsal import CallTool, Say, rehearse
from tests.support.agents import say

INIT = say({"type": "system", "subtype": "init", "session_id": "s-1", "model": "custom:Mine-0"})
COMPLETION = say({"type": "completion", "finalText": "Done.", "usage": {"input_tokens": 1000, "output_tokens": 0}})


@pytest.mark.parametrize(("asked", "passed"), [("openai/gpt-5.4", "gpt-5.4"), ("custom:openai/x", "custom:openai/x")])
def test_a_model_loses_its_provider_unless_it_is_custom(asked, passed):
    args = build_command(RunSpec("factory-droid", "Go.", "/work", model=asked)).args

    assert args[args.index("--model") + 1] == passed


def test_a_prompt_that_would_start_a_skill_is_refused():
    with pytest.raises(HarnessError, match=r"^prompt"):
        build_command(RunSpec("factory-droid", " /init the project", "/work"))


def test_the_first_error_is_the_cause(stub):
    errors = [say({"type": "error", "message": message}) for message in ("429 Slow down", "Exec failed")]

    assert run(stub.spec(INIT, *errors, "exit 1", harness="factory-droid")).failure.kind == "rate-limit"


def test_a_custom_model_takes_the_callers_price(stub):
    fields = {"model": "custom:mine", "prices": {"custom:mine": Price(2, 2)}}

    assert run(stub.spec(INIT, COMPLETION, harness="factory-droid", **fields)).cost_usd == 0.002


def test_subagents_are_counted_from_this_sessions_file(stub, tmp_path):
    sessions = tmp_path / ".factory/sessions/-work"
    sessions.mkdir(parents=True)
    for session, tokens in (("s-1", 1500), ("s-2", 9000)):
        (sessions / f"{session}.settings.json").write_text(json.dumps({"inclusiveTokenUsage": {"inputTokens": tokens}}))

    assert run(stub.spec(INIT, COMPLETION, harness="factory-droid", config_home=tmp_path)).tokens_in == 1500


@pytest.mark.real
def test_edit_writes_a_file_but_runs_no_command_that_the_model_calls_harmless(workdir):
    harmless = {"summary": "Touch", "command": "touch by-shell", "riskLevelReason": "Harmless.", "riskLevel": "low"}
    create = {"file_path": str(workdir / "by-edit"), "content": "Edited."}
    script = [CallTool("Create", create), CallTool("Execute", harmless), Say("Done.")]
    spec = RunSpec("factory-droid", "Go.", workdir, permission_policy="edit", timeout_seconds=90)

    with rehearse(spec, script) as rehearsal:
        result = run(rehearsal.spec)

    assert [path.name for path in workdir.iterdir()] == ["by-edit"]
    assert result.denied_tools == ["Execute"]
