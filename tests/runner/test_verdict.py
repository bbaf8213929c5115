"""The result is true: a run that failed says so, whatever its exit code."""

import json
import pickle
import threading

import pytest

from harness import HarnessError, RunFailed, RunSpec, SubprocOutcome, parse_output, run
from harness.process import launch
from harness.runner.verdict import outside_signal
from tests.support.agents import FINISH, MODEL, START, message, result, say


def retry(status):
    return say({"type": "system", "subtype": "api_retry", "error_status": status, "error": "refused"})


def test_success(stub):
    outcome = run(stub.spec(START, FINISH))

    assert (outcome.ok, outcome.text, outcome.session_id, outcome.model) == (True, "Done.", "session-1", MODEL)
    assert (outcome.tokens_in, outcome.tokens_out, outcome.cost_usd, outcome.cost_source) == (100, 20, 0.25, "reported")
    assert (outcome.usage.partial, outcome.rehearsal, outcome.raw["type"]) == (False, False, "result")
    assert outcome.raise_for_status() is outcome


def test_model_asked_for_outranks_the_one_seen(stub):
    assert run(stub.spec(START, FINISH, model=" sonnet ")).model == "sonnet"


@pytest.mark.parametrize(
    ("commands", "kind", "retryable"),
    [
        ([START], "incomplete", False),
        ([START, FINISH, "exit 3"], "agent", False),
        ([START, FINISH, "kill -ALRM $$"], "agent", False),
        ([START, FINISH, "kill -KILL $$"], "incomplete", True),
        ([START, "exit 143"], "incomplete", True),
        ([START, "echo 'Error: ENOSPC: no space left on device, write' >&2", "exit 1"], "incomplete", True),
        ([START, say(result("no", is_error=True, api_error_status=401)), "exit 143"], "auth", False),
        (["echo 'Error: 401 Unauthorized' >&2", "exit 1"], "auth", False),
        ([START, say(result("no", is_error=True, api_error_status=429))], "rate-limit", True),
        ([START, say(result("no", is_error=True, api_error_status=529)), "exit 1"], "provider", True),
        ([START, say(result("no", is_error=True, api_error_status=400))], "provider", False),
    ],
)
def test_failures(commands, kind, retryable, stub):
    outcome = run(stub.spec(*commands))

    assert (outcome.ok, outcome.failure.kind, outcome.failure.retryable) == (False, kind, retryable)
    with pytest.raises(RunFailed, match=kind):
        outcome.raise_for_status()


@pytest.mark.parametrize(
    ("ending", "name"),
    [
        ({"exit_code": -15, "termination": "signaled", "signal": "SIGTERM"}, "SIGTERM"),
        ({"exit_code": 137}, "SIGKILL"),
        ({"exit_code": 139}, None),
        ({"exit_code": -11, "termination": "signaled", "signal": "SIGSEGV"}, None),
        ({"exit_code": -1, "termination": "timed-out", "signal": "SIGTERM"}, None),
    ],
)
def test_outside_signal(ending, name):
    assert outside_signal(SubprocOutcome(**ending)) == name


def test_unknown_usage_is_none(stub):
    outcome = run(stub.spec("exit 1"))

    assert (outcome.tokens_in, outcome.tokens_out, outcome.cost_usd, outcome.cost_source) == (None,) * 4


@pytest.mark.parametrize(
    ("commands", "kind"),
    [
        ([], "timeout"),
        ([retry(401)], "auth"),
        ([retry(429)], "rate-limit"),
        ([retry(503)], "provider"),
        ([retry(429), say(message("It went through."))], "timeout"),
    ],
)
def test_timeout_names_what_the_cli_was_still_retrying(commands, kind, stub):
    outcome = run(stub.spec(START, *commands, "exec sleep 60", timeout_seconds=1))

    assert (outcome.failure.kind, outcome.timed_out, outcome.exit_code) == (kind, True, -1)


def test_stop_outranks_a_success_printed_on_the_way_out(stub):
    cancel = threading.Event()
    script = f"finish() {{ {FINISH}; exit 0; }}", "trap finish TERM", START, "sleep 60 & wait"
    outcome = run(stub.spec(*script, cancel=cancel, on_output=lambda *_: cancel.set()))

    assert (outcome.failure.kind, outcome.exit_code) == ("cancelled", -1)
    assert (outcome.tokens_in, outcome.usage.partial) == (100, True)


def test_agent_that_lingers_is_ended_and_still_succeeds(stub, census, monkeypatch):
    monkeypatch.setattr(launch, "LINGER_SECONDS", 0.2)
    outcome = run(stub.spec(census.sign_in, START, FINISH, "exec sleep 60"))

    assert (outcome.ok, outcome.termination, outcome.usage.partial) == (True, "lingered", False)
    assert not census.survivors()


def test_agent_that_has_finished_does_not_time_out(stub):
    outcome = run(stub.spec(START, FINISH, "exec sleep 60", timeout_seconds=2))

    assert (outcome.ok, outcome.termination, outcome.timed_out) == (True, "lingered", False)


def test_agent_that_goes_back_to_work_is_not_lingering(stub, monkeypatch):
    monkeypatch.setattr(launch, "LINGER_SECONDS", 1)
    outcome = run(stub.spec(START, FINISH, "sleep 0.05", START, "sleep 1.5", say(result("Really done."))))

    assert (outcome.termination, outcome.text) == ("exited", "Really done.")


def test_runaway_agent_fails_with_limit(stub):
    outcome = run(stub.spec(START, "sleep 60 & sleep 60 & sleep 60", max_processes=2))

    assert (outcome.failure.kind, outcome.termination) == ("limit", "over-limit")
    assert "max_processes=2" in outcome.failure.message


def test_denied_tools_alone_leave_a_run_ok(stub):
    outcome = run(stub.spec(START, say(result(permission_denials=[{"tool_name": "Bash"}] * 2))))

    assert (outcome.ok, outcome.denied_tools) == (True, ["Bash"])


def test_missing_executable_says_how_to_install_it(workdir, tmp_path, monkeypatch):
    monkeypatch.setenv("HARNESS_DATA_DIR", str(tmp_path))
    outcome = run(RunSpec("claude-code", "Go.", workdir, env={"PATH": str(tmp_path)}))

    assert (outcome.termination, outcome.failure.kind) == ("launch-failed", "launch")
    assert "harness install claude-code" in outcome.failure.message


def test_installed_program_is_found_only_after_path(stub, workdir, tmp_path, monkeypatch):
    monkeypatch.setenv("HARNESS_DATA_DIR", str(tmp_path / "data"))
    spec = RunSpec("claude-code", "Go.", workdir, env={"PATH": str(tmp_path / "path")})
    for folder in ("data/bin", "path"):
        (tmp_path / folder).mkdir(parents=True)
        (tmp_path / folder / "claude").symlink_to(stub.executable(say(result(folder))))

        assert run(spec).text == folder


def test_resume_that_starts_another_session_is_stopped(stub):
    outcome = run(stub.spec(START, "exec sleep 60", resume="session-0"))

    assert (outcome.failure.kind, outcome.timed_out) == ("agent", False)
    assert "session-0" in outcome.failure.message


def test_results_and_errors_cross_process_boundaries(stub):
    outcome = run(stub.spec(START, FINISH))
    error = pickle.loads(pickle.dumps(HarnessError("invalid-options", "why")))

    assert pickle.loads(pickle.dumps(outcome)) == outcome
    assert (error.code, str(error)) == ("invalid-options", "why")


@pytest.mark.parametrize(("cause", "kind"), [({"timed_out": True}, "timeout"), ({"launch_error": "no"}, "launch")])
def test_outcome_made_by_a_host_needs_only_the_cause(stub, cause, kind):
    outcome = SubprocOutcome(exit_code=0, stdout=json.dumps(result()), **cause)

    assert parse_output(stub.spec(), outcome).failure.kind == kind
