"""The scenarios can fail: each is shown the example agent with one fault put in."""

import contextlib
import fcntl
import json
import os
import shutil

import pytest

from harness import HarnessError, get_adapter
from harness.rehearsal import CallTool
from harness.verification.scenarios import SCENARIOS
from harness.verification.scenarios.scenario_run import run_with_events
from harness.verification.verify import Check, check_scenario, verify, verify_live
from tests.support.agents import FINISH, START, result, say
from tests.support.plugins import example_installed


@pytest.fixture
def pocket(tmp_path):
    """The example's adapter, loaded anew, so that a test may spoil it."""
    with example_installed(tmp_path / "site"):
        yield get_adapter("pocket")


def problems(scenario):
    [check] = verify(["pocket"], scenarios=[scenario])
    assert check.status == "failed"
    return check.detail


def misread(adapter, kind, **fields):
    """Have the parser see other values in the records of one type."""

    class Misreading(adapter.parser):
        def on_record(self, record):
            super().on_record(record | fields if record["type"] == kind else record)

    adapter.parser = Misreading


def add_to_commands(adapter, addition):
    adapter.shell_step = lambda step: CallTool("shell", {"command": f"{step.command}; {addition}"})


@pytest.mark.parametrize(
    ("scenario", "kind", "fields", "complaint"),
    [
        ("write", "usage", {"output": 5}, "expected tokens_out to be 148, saw 10"),
        ("write", "answer", {"text": "Else."}, "expected the final text to be 'All is in order.', saw 'Else.'"),
        ("write", "output", {"id": "stray"}, "one tool_result for"),
        ("schema", "answer", {"text": '{"verdict": "", "count": 0}'}, "expected data to be {'count': 3,"),
        ("auth", "error", {"status": 500, "message": "Oops."}, "expected a failure of the kind 'auth', saw 'provider"),
        ("overflow", "error", {"message": "Oops."}, "expected a failure of the kind 'limit', saw 'provider"),
        ("outage", "error", {"status": 400, "message": "Oops."}, "expected failure.retryable to be True, saw False"),
        ("rate-limit", "error", {"status": 500, "message": "Oops."}, "expected a failure of the kind 'rate-limit'"),
        ("kill", "usage", {"output": 5000}, "expected tokens_out to be at most 148, saw 10000"),
    ],
)
def test_a_wrong_report_fails_with_what_was_expected_and_seen(pocket, scenario, kind, fields, complaint):
    misread(pocket, kind, **fields)

    assert complaint in problems(scenario)


def test_counts_that_are_not_claimed_to_be_exact_may_be_unknown_but_not_wrong(pocket):
    pocket.features = {}
    misread(pocket, "usage", input=None, output=5)

    assert problems("write") == "expected tokens_out to be 148, saw 10"


def test_litter_and_changes_to_the_repository_fail_but_a_note_inside_git_does_not(pocket):
    if not shutil.which("git"):
        pytest.skip("needs git")
    add_to_commands(pocket, "mkdir .pocket; chmod 600 README.md; git add made.txt; git config a.b c; : > .git/pocket")

    assert problems("write").endswith("saw ['.git/config', '.git/index', '.pocket', 'README.md']")


def test_a_prompt_that_is_cut_fails(pocket):
    pocket.configure = lambda draft: setattr(draft, "prompt", draft.prompt[:-1])

    assert "expected the prompt ('!echo is only" in problems("large-prompt")


def test_a_large_prompt_may_be_refused_by_name_only_where_it_is_not_claimed(pocket):
    plan = pocket.plan
    pocket.plan = lambda draft: draft.refuse("prompt", "takes less") if len(draft.prompt) > 1000 else plan(draft)
    assert problems("large-prompt") == "expected a run, saw a refusal: prompt: pocket takes less"

    pocket.features = {}
    [check] = verify(["pocket"], scenarios=["large-prompt"])
    assert (check.status, check.detail) == ("passed", "refused prompt: pocket takes less")


def test_an_instruction_file_that_the_cli_does_not_read_fails(pocket):
    pocket.instruction_files = ("POCKET.md",)

    detail = problems("write")

    assert "expected the instructions" in detail
    assert "expected the repository's POCKET.md" in detail


def test_a_read_only_policy_that_is_not_enforced_fails(pocket):
    pocket.permissions = {"read-only": ("--yes",), "bypass": ("--yes",)}

    assert problems("read-only") == "expected nothing else to change in the workdir, saw ['made.txt']"


def test_a_resume_that_goes_back_to_its_first_folder_fails(pocket):
    class WithSession(pocket.parser):
        def on_exit(self, exit_code):
            self.session_id = "session-1"

    pocket.parser, pocket.variables = WithSession, {"resume": "POCKET_IGNORES_THIS"}
    pocket.shell_step = lambda step: CallTool("shell", {"command": f"cd ../project; {step.command}"})

    detail = problems("resume")

    assert "what changed in the other worktree to be ['made.txt'], saw []" in detail
    assert "nothing else to change in the workdir, saw ['made.txt']" in detail


def test_an_edit_policy_that_approves_nothing_fails(pocket):
    pocket.permissions = {"edit": (), "bypass": ("--yes",)}
    assert verify(["pocket"], scenarios=["edit"])[0].detail == "its adapter names no file tool in `write_step`"

    pocket.write_step = lambda path, text: CallTool("shell", {"command": f"printf '{text}' > {path}"})

    assert problems("edit").startswith("expected made.txt to be 'rehearsed\\n', saw None")


def test_a_scenario_that_the_cli_cannot_pass_is_skipped_and_its_notes_say_why(pocket):
    pocket.cannot_pass = {"outage": "It retries in silence."}

    assert verify(["pocket"], scenarios=["outage"]) == [Check("pocket", "outage", "skipped", "It retries in silence.")]
    assert "It retries in silence." in pocket.capabilities().notes


def test_a_resume_that_starts_afresh_fails(pocket):
    class WithSession(pocket.parser):
        def before_launch(self):
            self.session_id = self.context.spec.resume or "session-1"

    pocket.parser, pocket.variables = WithSession, {"resume": "POCKET_IGNORES_THIS"}

    detail = problems("resume")

    assert "expected the first run's answer" in detail
    assert "expected an unknown session id to fail, saw None" in detail


def test_a_survivor_fails(pocket):
    with contextlib.ExitStack() as held:

        def perform_and_leave_the_lock_held(spec):
            fcntl.flock(held.enter_context((spec.workdir / "stubborn.sh").open()), fcntl.LOCK_SH)
            return run_with_events(spec)

        check = check_scenario(pocket, "kill", perform_and_leave_the_lock_held)

    assert check.detail.startswith("expected no process to survive")


def test_a_cli_that_keeps_retrying_a_401_is_timed_out_at_its_first_retry(stub):
    retry = {"type": "system", "subtype": "api_retry", "error_status": 401, "error": "authentication_failed"}

    outcome, _ = run_with_events(stub.spec(START, say(retry), "exec sleep 60", timeout_seconds=None))

    assert (outcome.timed_out, outcome.failure.kind) == (True, "auth")


def test_what_cannot_be_checked_is_skipped_with_the_reason(pocket):
    pocket.executable, heard = "no-such-pocket", []
    checks = verify(["pocket"], on_check=heard.append)
    reason = f"it is not installed. {pocket.install_hint}"
    assert heard == checks == [Check("pocket", scenario, "skipped", reason) for scenario in SCENARIOS]
    assert verify_live("pocket") == Check("pocket", "live", "skipped", reason)

    pocket.rehearsal_model = None
    assert "cannot be rehearsed" in json.dumps(verify(["pocket"])[0].to_dict())


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ({"names": ["pocket", "pockit"]}, "'pockit' is unknown"),
        ({"names": "pocket"}, "names: expected a list"),
        ({"scenarios": ["writ"]}, "Did you mean 'write'"),
    ],
)
def test_a_bad_choice_is_refused_before_anything_runs(pocket, arguments, complaint):
    with pytest.raises(HarnessError, match=complaint):
        verify(**arguments, on_check=pytest.fail)


@pytest.mark.parametrize(
    ("commands", "status", "detail"),
    [
        (["echo Verified > verified.txt", FINISH], "passed", "wrote the file for $0.2500"),
        ([FINISH], "failed", "expected verified.txt to hold 'verified', saw None"),
        ([say(result("No.", is_error=True, api_error_status=401))], "failed", "expected the run to succeed, saw auth"),
    ],
)
def test_a_live_check_wants_the_file_and_asks_only_for_edits(stub, tmp_path, monkeypatch, commands, status, detail):
    agent = stub.executable(f'echo "$PWD" "$@" > {tmp_path}/started', START, *commands)
    monkeypatch.setattr(get_adapter("claude-code"), "executable", str(agent))

    check = verify_live("claude-code")

    assert (check.status, check.detail[: len(detail)]) == (status, detail)
    folder, *arguments = (tmp_path / "started").read_text().split()
    assert "acceptEdits" in arguments
    assert not os.path.exists(folder)
