"""The records here are written for the tests."""

import json
from dataclasses import replace

import pytest

from harness import HarnessError, RunSpec, build_command, run
from harness.rehearsal import CallTool, Say, Shell, rehearse
from tests.support.agents import say

START = say({"type": "system", "subtype": "init", "session_id": "s-1", "model": "gpt-5.4"})
REPLY = say({"type": "assistant", "message": {"model": "gpt-5.4", "usage": {"input_tokens": 10, "output_tokens": 1}}})


def finish(tokens_in):
    return say({"type": "result", "result": "Done.", "usage": {"input_tokens": tokens_in, "output_tokens": 1}})


def logged(name, **fields):
    return {"systemPayload": {"uiEvent": {"event.name": f"qwen-code.{name}", "model": "gpt-5.4", **fields}}}


def logged_call(tokens_in):
    return logged("api_response", input_token_count=tokens_in, output_token_count=1)


@pytest.fixture
def log(tmp_path):
    path = tmp_path / "projects/work/chats/s-1.jsonl"
    path.parent.mkdir(parents=True)
    return path


def test_after_a_resume_side_calls_count_and_earlier_runs_do_not(stub, tmp_path, log):
    log.write_text(json.dumps(logged_call(5000)) + "\n")
    calls = [f"{say(logged_call(tokens_in))} >> {log}" for tokens_in in (10, 300)]

    result = run(stub.spec(START, REPLY, *calls, finish(5310), harness="qwen", resume="s-1", config_home=tmp_path))

    assert (result.tokens_in, result.tokens_out) == (310, 2)


def test_without_a_log_the_result_counts_the_side_calls(stub, tmp_path):
    assert run(stub.spec(START, REPLY, finish(310), harness="qwen", config_home=tmp_path)).tokens_in == 310


def test_a_silent_retry_is_found_in_the_log(stub, tmp_path, log):
    error = say(logged("api_error", error_message="Slow down.", status_code=429))

    assert run(stub.spec(START, f"{error} > {log}", harness="qwen", config_home=tmp_path)).failure.kind == "rate-limit"


def test_a_plain_answer_to_a_schema_is_invalid_output_whatever_it_says(stub, tmp_path):
    error = {"message": 'Model produced plain text instead of calling the structured_output tool: "rate limit".'}
    refusal = say({"type": "result", "is_error": True, "error": error})

    assert run(stub.spec(START, refusal, harness="qwen", config_home=tmp_path)).failure.kind == "invalid-output"


def test_its_own_limits_are_known_by_exit_code(stub, tmp_path):
    assert run(stub.spec(START, "exit 53", harness="qwen", config_home=tmp_path)).failure.kind == "limit"


def test_a_prompt_that_it_would_cut_is_refused():
    with pytest.raises(HarnessError, match=r"^prompt: qwen reads at most"):
        build_command(RunSpec("qwen", "x" * (9 << 20), "/work"))


def run_in_distrusted_folder(spec, script):
    with rehearse(spec, script) as rehearsal:
        file = rehearsal.home / ".qwen/settings.json"
        settings = json.loads(file.read_text())
        settings["security"]["folderTrust"] = {"enabled": True}
        file.write_text(json.dumps(settings))
        file.with_name("trustedFolders.json").write_text(json.dumps({str(spec.workdir): "DO_NOT_TRUST"}))
        return run(rehearsal.spec)


@pytest.mark.real
def test_edit_needs_a_trusted_folder_and_then_runs_no_command(workdir):
    edit = CallTool("write_file", {"file_path": str(workdir / "edited"), "content": "x"})
    script = [edit, Shell("touch ran"), Say("Done.")]
    spec = RunSpec("qwen", "Go.", workdir, permission_policy="edit", timeout_seconds=100)

    untrusted = run_in_distrusted_folder(spec, script)
    trusted = run_in_distrusted_folder(replace(spec, trust_workdir=True), script)

    assert untrusted.failure.kind == "permission"
    assert "trust_workdir" in untrusted.failure.message
    assert (trusted.failure, trusted.denied_tools) == (None, ["run_shell_command"])
    assert [path.name for path in workdir.iterdir()] == ["edited"]
