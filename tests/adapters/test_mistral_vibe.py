"""The exports in the plain tests are written for them, in Mistral Vibe's format."""

import json
from dataclasses import replace

import pytest

from harness import HarnessError, RunSpec, SubprocOutcome, build_command, parse_output, run
from harness.adapters.mistral_vibe import VibeOptions
from harness.rehearsal import Say, Stall, rehearse
from tests.support.agents import say

NAME = "mistral-vibe"


def usage(tokens_in):
    return {"usage": {"input_tokens": tokens_in, "output_tokens": 1}, "steps": 1}


@pytest.fixture
def run_exporting(stub, tmp_path):
    def run_it(export, **fields):
        find_output = 'while [ "$1" != --output-dir ]; do shift; done; mkdir "$2"'
        save = f'{say({"outcome": "finished", **export})} > "$2/export.json"'
        return run(stub.spec(find_output, save, harness=NAME, config_home=tmp_path, **fields))

    return run_it


@pytest.mark.parametrize(
    ("fields", "times"),
    [
        ({}, 0),
        ({"native_options": VibeOptions(trust=False)}, 0),
        ({"native_options": VibeOptions(trust=True)}, 1),
        ({"native_options": VibeOptions(trust=True), "permission_policy": "bypass"}, 1),
    ],
)
def test_the_workdir_is_trusted_only_on_request(fields, times):
    assert (
        build_command(RunSpec(NAME, "Go.", "/work", instructions="Be brief.", **fields)).args.count("--trust") == times
    )


@pytest.mark.parametrize(
    "fields",
    [
        {"native_options": VibeOptions(trust=False), "trust_workdir": True},
        {"instructions": "Be brief.", "instructions_via": "file"},
    ],
)
def test_what_needs_trust_is_refused_without_it(fields):
    with pytest.raises(HarnessError, match="trust_workdir"):
        build_command(RunSpec(NAME, "Go.", "/work", **fields))


@pytest.mark.parametrize(("resume", "tokens_in", "partial"), [(None, 120, False), ("earlier", 100, True)])
def test_subagents_are_counted_unless_their_usage_may_be_an_earlier_runs(run_exporting, resume, tokens_in, partial):
    result = run_exporting({**usage(100), "cost_usd": 0.0, "subagents": [usage(20)]}, resume=resume)

    assert (result.ok, result.tokens_in, result.usage.partial, result.cost_usd) == (True, tokens_in, partial, None)


@pytest.mark.parametrize(
    ("export", "kind"),
    [
        ({"outcome": "turn_limit"}, "limit"),
        ({"outcome": "infrastructure_failure", "error": {"code": "rate_limit", "message": "No."}}, "rate-limit"),
        ({"outcome": "config_error", "error": {"message": "Missing KEY environment variable for x provider"}}, "auth"),
        ({"config": {"active_model": ""}}, "agent"),
    ],
)
def test_the_export_gives_the_failure(run_exporting, export, kind):
    assert run_exporting(export, model="some-alias").failure.kind == kind


@pytest.mark.parametrize(("pid", "answered_ms", "kind"), [(7, 0, "rate-limit"), (8, 0, None), (7, 2000, None)])
def test_only_this_runs_unanswered_retry_explains_a_timeout(workdir, tmp_path, pid, answered_ms, kind):
    (tmp_path / "logs/session/active").mkdir(parents=True)
    (tmp_path / "logs/session/active/s.lock.json").write_text('{"process_id": 7}')
    retry = "Retrying model completion (attempt 1, delay 1s): Client error '429 Too Many Requests'"
    (tmp_path / "logs/vibe.log").write_text(f"1970-01-01T00:00:01+00:00 1 {pid} WARNING {retry}\n")
    record = json.dumps({"sessionId": "s", "updatedAt": answered_ms})
    spec = RunSpec(NAME, "Go.", workdir, config_home=tmp_path)

    result = parse_output(spec, SubprocOutcome(exit_code=-1, termination="timed-out", stdout=record))

    assert result.failure.kind == (kind or "timeout")


@pytest.mark.real
def test_a_run_on_another_model_than_the_one_asked_for_is_ended(workdir):
    with rehearse(RunSpec(NAME, "Go.", workdir, model="mistral-medium-3.5"), [Stall(100), Say("No.")]) as rehearsal:
        result = run(replace(rehearsal.spec, model="no-such-alias"))

    assert "'no-such-alias' is not an alias" in result.failure.message
    assert result.text is None
