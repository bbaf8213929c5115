"""A secret that is written in the wrong shape is refused, and is not in the message."""

import pytest

from harness import Agent, HarnessError, run_batch
from tests.support.cli import harness

SECRET = "sk-123"
WRONG_ENVS = [
    "{K=sk-123}",
    "{K=sk-123: }",
    "{K=sk-123: x}",
    "{K=sk-123: x, K=sk-123: y}",
    "{K:sk-123}",
    "{K sk-123: }",
    "K=sk-123",
    "[K=sk-123]",
    "[{K: sk-123}]",
    "{K: [sk-123]}",
    "{K: *sk-123}",
    "{K: !sk-123 }",
    '{K: "sk-123}',
]


@pytest.mark.parametrize(
    "entry", [*(f"env: {env}" for env in WRONG_ENVS), "extra_args: --key sk-123", "K=sk-123: ", "model: {K: sk-123}"]
)
def test_in_a_plan(tmp_path, entry):
    (plan := tmp_path / "plan.yaml").write_text(f"tasks: [{{id: 1, prompt: Go.}}]\nruns:\n- harness: codex\n  {entry}")
    with pytest.raises(HarnessError, match=r"plan\.yaml") as caught:
        run_batch(plan, tmp_path / "out")
    assert SECRET not in str(caught.value)


@pytest.mark.parametrize(
    "server",
    [
        "{command: a, env: {K=sk-123}}",
        "{command: a, env: [K=sk-123]}",
        "{command: a, args: --token sk-123}",
        "{url: a, headers: 'Authorization: Bearer sk-123'}",
        "{url: a, headers: {Authorization Bearer sk-123: }}",
        "a --token sk-123",
    ],
)
def test_in_an_agents_folder(tmp_path, server):
    (tmp_path / "agent.yaml").write_text(f"description: Looks.\nmcp_servers:\n  tracker: {server}\n")
    with pytest.raises(HarnessError, match=r"agent\.yaml") as caught:
        Agent.from_folder(tmp_path)
    assert SECRET not in str(caught.value)


@pytest.mark.parametrize(
    "flags", [["--env", SECRET], ["--env", "K", SECRET], ["--native-option", SECRET], ["--spec", '{"env": "sk-123"}']]
)
def test_in_a_flag(flags):
    refused = harness("run", "Go.", "-h", "claude-code", *flags, env={"K": "set"})
    assert refused.status == 2
    assert SECRET not in refused.stdout + refused.stderr
