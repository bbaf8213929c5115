import pytest

from harness import HarnessError, RunSpec, build_command
from harness.adapters.qoder import QoderOptions


def plan(policy, mode):
    return build_command(RunSpec("qoder", "Go.", "/work", permission_policy=policy, native_options=QoderOptions(mode)))


@pytest.mark.parametrize(("policy", "mode"), [("upstream", "dont_ask"), ("edit", "accept_edits")])
def test_a_mode_that_agrees_with_the_policy_is_passed_once(policy, mode):
    assert plan(policy, mode).args[3:-1] == ["--permission-mode", mode]


@pytest.mark.parametrize(
    ("policy", "mode"), [("bypass", "default"), ("edit", "auto"), ("upstream", "bypass_permissions")]
)
def test_a_mode_that_contradicts_the_policy_is_refused(policy, mode):
    with pytest.raises(HarnessError, match="permission_mode"):
        plan(policy, mode)


def test_a_prompt_is_never_taken_for_a_subcommand():
    command = build_command(RunSpec("qoder", "update", "/work"))

    assert command.args[-1] == "--prompt=update"
    assert "update" not in command.args
