"""What is particular to Kimi Code. The records here are written for the tests."""

import json
import shlex

import pytest

from harness import HarnessError, RunSpec, build_command, run


def plan(prompt="Go.", **fields):
    return build_command(RunSpec("kimi-code", prompt, "/work", **fields))


def logs_a_session(home, name, *, workdir, prompt):
    """A shell command that leaves a session with one model call."""
    folder = home / "sessions/wd" / name
    records = [
        {"type": "turn.prompt", "input": [{"type": "text", "text": prompt}]},
        {"type": "llm.request", "modelAlias": "mine", "model": "gpt-5.4"},
        {"type": "usage.record", "model": "mine", "usage": {"inputOther": 100, "inputCacheRead": 20, "output": 5}},
    ]
    log, state = "\n".join(map(json.dumps, records)), json.dumps({"cwd": str(workdir.resolve())})
    return (
        f"mkdir -p {folder}/agents/main; echo {shlex.quote(state)} > {folder}/state.json; "
        f"echo {shlex.quote(log)} > {folder}/agents/main/wire.jsonl"
    )


def failing_run(stub, home, *commands):
    return run(stub.spec(*commands, "exit 1", harness="kimi-code", config_home=home))


def test_a_plain_run_keeps_the_default_agent():
    assert plan().files == ()


def test_instructions_that_an_agent_file_would_expand_are_leased():
    (file,) = plan(instructions="Write ${cwd} as it is.").files

    assert (file.projected, file.content) == (True, "Write ${cwd} as it is.")


def test_a_resumed_session_gets_its_instructions_in_the_prompt():
    assert plan(resume="session_1", instructions="Be brief.").args[-1] == "--prompt=Be brief.\n\nGo."


@pytest.mark.parametrize(
    ("field", "fields"),
    [
        ("prompt", {"prompt": " /goal ship it"}),
        ("permission_policy", {"resume": "session_1", "permission_policy": "read-only"}),
        ("instructions_via", {"resume": "session_1", "instructions": "Be brief.", "instructions_via": "file"}),
        ("extra_args", {"permission_policy": "read-only", "extra_args": ["--agent=coder"]}),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(field, fields):
    with pytest.raises(HarnessError, match=f"^{field}"):
        plan(**fields)


@pytest.mark.parametrize(
    ("line", "kind"),
    [
        ("error: failed to run prompt: provider.api_error: 503 Try later", "provider"),
        ("error: failed to run prompt: loop.max_steps_exceeded: Too many steps", "limit"),
        ("error: failed to run prompt: No model configured.", "auth"),
        ("curl, in a tool, says 401 Unauthorized", "agent"),
    ],
)
def test_only_its_own_error_line_is_classified(stub, tmp_path, line, kind):
    assert failing_run(stub, tmp_path, f"echo '{line}' >&2").failure.kind == kind


def test_a_failed_run_finds_its_session_among_those_of_other_runs(stub, tmp_path, workdir):
    prompt = stub.spec().prompt
    ours = logs_a_session(tmp_path, "session_ours", workdir=workdir, prompt=prompt)
    elsewhere = logs_a_session(tmp_path, "session_elsewhere", workdir=tmp_path, prompt=prompt)
    other_task = logs_a_session(tmp_path, "session_other", workdir=workdir, prompt="Something else.")

    result = failing_run(stub, tmp_path, ours, elsewhere, other_task)

    assert (result.session_id, result.tokens_in, list(result.usage.by_model)) == ("session_ours", 120, ["gpt-5.4"])


def test_a_failed_run_does_not_guess_between_sessions_that_look_alike(stub, tmp_path, workdir):
    twins = [logs_a_session(tmp_path, f"session_{n}", workdir=workdir, prompt=stub.spec().prompt) for n in (1, 2)]

    result = failing_run(stub, tmp_path, *twins)

    assert (result.session_id, result.tokens_in) == (None, None)
