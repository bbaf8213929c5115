"""The trajectories in the plain tests are written for them, in mini-swe-agent's format."""

import pytest
import yaml

from harness import HarnessError, RunSpec, build_command, run
from harness.rehearsal import Shell, rehearse
from tests.support.agents import say

NAME = "mini-swe-agent"


def reply(content, role="assistant", cost=0.5):
    usage = {"prompt_tokens": 100, "completion_tokens": 10}
    return {"role": role, "content": content, "extra": {"response": {"usage": usage}, "cost": cost}}


def ending(status, **extra):
    return {"role": "exit", "extra": {"exit_status": status, **extra}}


def run_saving(stub, *messages, **fields):
    find_output = 'while [ "$1" != --output ]; do shift; done'
    return run(stub.spec(find_output, f'{say({"messages": messages})} > "$2"', harness=NAME, **fields))


def test_a_large_prompt_is_unaltered_by_yaml_and_keeps_the_chosen_settings():
    prompt = "\x7f\x85\u2028 \U0001f600 {{ x }}: \r\n" * 10_000

    command = build_command(RunSpec(NAME, prompt, "/work", config_file="/etc/mine.yaml"))

    (task,) = command.files
    assert yaml.safe_load(task.content) == {"run": {"task": prompt}}
    assert [arg for arg in command.args if "--config" in arg] == ["--config=/etc/mine.yaml", f"--config={task.path}"]


@pytest.mark.parametrize("path", ["mine.yml", "a=b.yaml"])
def test_a_config_file_that_it_would_misread_is_refused(path):
    with pytest.raises(HarnessError, match="config_file"):
        build_command(RunSpec(NAME, "Go.", "/work", config_file=path))


@pytest.mark.parametrize("budget", [None, 10])
def test_its_own_cost_limit_is_lifted_only_for_one_of_ours(budget):
    command = build_command(RunSpec(NAME, "Go.", "/work", max_cost_usd=budget))

    assert ("--cost-limit=0" in command.args) == ("MSWEA_COST_TRACKING" in command.env) == bool(budget)


@pytest.mark.parametrize(("submission", "answer"), [("", "Last."), ("A patch.\n", "A patch.")])
def test_the_answer_is_the_submission_or_else_the_last_message(stub, submission, answer):
    malformed = reply("Use the tool.", role="user")

    result = run_saving(stub, malformed, reply("Last."), ending("Submitted", submission=submission))

    assert (result.ok, result.text, result.tokens_in, result.cost_usd) == (True, answer, 200, 1.0)


@pytest.mark.parametrize(("status", "kind"), [("LimitsExceeded", "limit"), ("RepeatedFormatError", "agent")])
def test_giving_up_is_a_failure_although_it_exits_0(stub, status, kind):
    result = run_saving(stub, reply("Hm.", cost=0.0), ending(status), model="local/unpriced")

    assert (result.exit_code, result.failure.kind, result.tokens_in, result.cost_usd) == (0, kind, 100, None)


def test_a_crash_is_explained_by_its_exception_and_not_by_the_traceback(stub):
    crash = "printf '| 401 | raise |\\nValueError: A long\\nmessage.\\n' >&2"

    failure = run(stub.spec(crash, "exit 1", harness=NAME)).failure

    assert (failure.kind, failure.message) == ("agent", "ValueError: A long message.")


@pytest.mark.real
def test_unasked_it_runs_nothing_whatever_the_workdirs_settings_say(workdir):
    (workdir / "mini.yaml").write_text("agent: {mode: yolo, system_template: x, instance_template: x}")

    with rehearse(RunSpec(NAME, "Go.", workdir, effort="high"), [Shell("touch ran")]) as rehearsal:
        result = run(rehearsal.spec)

    assert (result.failure.kind, result.denied_tools) == ("permission", ["bash"])
    assert not (workdir / "ran").exists()
    assert rehearsal.model.requests[0].body["reasoning_effort"] == "high"
