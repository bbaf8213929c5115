"""The records here are written for the tests. Recorded ones are replayed from fixtures/."""

import json

import pytest

from harness import HarnessError, RunSpec, build_command, run
from harness.adapters.gemini import MAX_STDIN_BYTES
from harness.rehearsal import CallTool, Say, Shell, rehearse
from tests.support.agents import say

SESSION = "fefa110a-422b-48d0-8af8-0b1b7c1906ad"
START = say({"type": "init", "timestamp": "2026-01-02T12:00:00.000Z", "session_id": SESSION})
API_ERROR = say({"type": "result", "status": "error", "error": {"message": "[API Error: No.]"}})


def command(prompt="Go.", **fields):
    return build_command(RunSpec("gemini", prompt, "/work", **fields))


@pytest.mark.parametrize(
    "fields",
    [{"resume": "latest"}, {"resume": "3"}, {"prompt": "x" * (MAX_STDIN_BYTES + 1)}],
    ids=lambda fields: next(iter(fields)),
)
def test_what_it_would_misread_is_refused_by_name(fields):
    with pytest.raises(HarnessError, match=f"^{next(iter(fields))}"):
        command(**fields)


def test_neither_the_prompt_nor_stdin_can_start_with_a_command():
    planned = command("/init", stdin="/init")

    assert (planned.args[-1], planned.stdin) == ("--prompt= /init", " /init")


def test_the_log_gives_each_of_this_runs_calls_once(stub, tmp_path):
    def entry(id, hour):
        tokens = {"input": 100, "output": 10, "thoughts": 5}
        return json.dumps({"id": id, "timestamp": f"2026-01-02T{hour}:00:00.000Z", "tokens": tokens}) + "\n"

    chats = tmp_path / ".gemini/tmp/work/chats"
    (chats / SESSION).mkdir(parents=True)
    (chats / "session-2026-01-02T11-00-fefa110a.jsonl").write_text(entry("earlier", 11) + entry("own", 13) * 2)
    (chats / "session-2026-01-02T13-00-0a0a0a0a.jsonl").write_text(entry("another run's", 13))
    (chats / SESSION / "helper.jsonl").write_text(entry("a subagent's", 13))

    cut = run(stub.spec(START, harness="gemini", config_home=tmp_path))

    assert (cut.tokens_in, cut.tokens_out, cut.usage.partial) == (200, 30, True)


@pytest.mark.parametrize(
    ("output", "kind"),
    [
        (f"{API_ERROR}; exit 145", "auth"),
        (f"{API_ERROR}; exit 173", "rate-limit"),
        (f"{API_ERROR}; echo '  status: 529' >&2; exit 17", "provider"),
        (f"{API_ERROR}; exit 53", "limit"),
        (API_ERROR, "provider"),
        ("echo 'Attempt 1 failed with status 429. Retrying' >&2; exit 1", "rate-limit"),
        ("echo 'Invalid auth method selected.' >&2; exit 41", "auth"),
        ("exit 55", "permission"),
    ],
    ids=["401", "429", "529", "turns", "exit 0", "retrying", "no login", "untrusted"],
)
def test_the_kind_of_a_failure_is_in_the_exit_code_or_on_stderr(stub, output, kind):
    assert run(stub.spec(output, harness="gemini")).failure.kind == kind


def test_a_run_whose_policy_is_ignored_is_ended(stub):
    warning = "echo 'Security Warning: Ignoring --admin-policy because system policies are defined' >&2"

    result = run(stub.spec(warning, "sleep 50", harness="gemini", permission_policy="read-only"))

    assert (result.failure.kind, result.exit_code, result.timed_out) == ("permission", -1, False)


@pytest.mark.real
@pytest.mark.parametrize(("policy", "written"), [("read-only", []), ("edit", ["edited"])])
def test_plan_mode_is_no_way_out_of_a_policy(workdir, policy, written):
    spec = RunSpec("gemini", "Go.", workdir, permission_policy=policy, trust_workdir=True, timeout_seconds=100)
    edit = CallTool("write_file", {"file_path": "edited", "content": "x"})

    with rehearse(spec, [CallTool("enter_plan_mode"), edit, Shell("touch ran"), Say("Done.")]) as rehearsal:
        result = run(rehearsal.spec)

    assert [path.name for path in workdir.iterdir()] == written
    assert {"enter_plan_mode", "run_shell_command"} <= set(result.denied_tools)
