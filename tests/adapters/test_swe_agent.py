import pytest

from harness import HarnessError, RunSpec, build_command, run
from tests.support.agents import say

# Sets $files to the path of the run's output files, less their extension.
FIND_OUTPUT = """
for argument; do
    case $argument in --output_dir=*) folder=${argument#*=} ;; --problem_statement.id=*) id=${argument#*=} ;; esac
done
mkdir -p "$folder/$id"; files=$folder/$id/$id
"""


def run_ending_with(stub, status, *commands):
    info = {"exit_status": status, "submission": "a patch", "model_stats": {"instance_cost": 3.5, "tokens_sent": 9}}
    write = f'{say({"trajectory": [{"thought": "Stopping."}], "info": info})} > "$files.traj"'
    return run(stub.spec(FIND_OUTPUT, write, *commands, harness="swe-agent", model="gpt-5.4"))


def test_it_needs_a_model_or_a_config_file():
    with pytest.raises(HarnessError, match=r"^model"):
        build_command(RunSpec("swe-agent", "Go.", "/work"))

    assert "/my.yaml" in build_command(RunSpec("swe-agent", "Go.", "/work", config_file="/my.yaml")).args


def test_a_model_gets_litellms_prefix():
    command = build_command(RunSpec("swe-agent", "Go.", "/work", model="gemini-2.5-pro"))

    assert "--agent.model.name=gemini/gemini-2.5-pro" in command.args


@pytest.mark.parametrize(
    ("status", "kind"),
    [("submitted (exit_cost)", "limit"), ("exit_api", "provider"), ("exit_forfeit", "agent"), (None, "incomplete")],
)
def test_exit_0_is_no_success_but_the_cost_is_kept(stub, status, kind):
    result = run_ending_with(stub, status)

    assert (result.failure.kind, result.cost_usd, result.tokens_in) == (kind, 3.5, None)


def test_a_patch_that_does_not_apply_is_a_failure_and_is_not_lost(stub):
    result = run_ending_with(stub, "submitted", 'echo "Failed to apply patch $files.patch to ." > "$files.info.log"')

    assert result.failure.kind == "agent"
    assert result.raw["submission"] == "a patch"
