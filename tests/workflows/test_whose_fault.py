"""A workflow or a skill is blocked for good only by what the agent did."""

from dataclasses import replace

import pytest

from harness import Agent, HarnessError, list_records, run_workflow
from tests.batch.support import RATE_LIMITED
from tests.batch.test_whose_fault import ACCIDENTS, once
from tests.support.agents import FINISH, START, result, say
from tests.workflows.skills.support import skill_command, write_skill


def spec_of(stub, *commands):
    return replace(stub.spec(START, *commands, FINISH), agent=Agent("Work."))


@pytest.mark.parametrize("accident", ACCIDENTS)
def test_an_accident_to_a_workflows_command_blocks_nothing(stub, tmp_path, accident):
    async def main(ctx):
        ctx.require((await ctx.run_command(once(tmp_path, ACCIDENTS[accident]))).exit_code == 0, "the tests pass")

    with pytest.raises(HarnessError, match="interrupted-command"):
        run_workflow(main, spec_of(stub))

    [record] = list_records()
    assert run_workflow(main, replace(spec_of(stub), resume=record.run_id), interrupted="rerun").status == "completed"


def test_a_program_gets_the_status_of_a_command_that_was_killed_and_may_accept_it(stub):
    async def main(ctx):
        ctx.require((await ctx.run_command("exit 137")).exit_code == 137, "it is killed")
        ctx.require(False, "it is done")

    assert run_workflow(main, spec_of(stub)).status == "blocked"


@pytest.mark.parametrize("accident", ["its keeper is killed", "its child is killed"])
def test_an_accident_to_a_skills_command_blocks_nothing(tmp_path, accident):
    command = once(tmp_path, ACCIDENTS[accident])
    runs = write_skill(
        tmp_path / "skill", f'ctx.require(ctx.run_command("t", {command!r}).exit_code == 0, "it passes")'
    )

    assert "interrupted-command" in skill_command("run", tmp_path / "skill", "--json").refusal

    [history], _ = runs.survey()
    resumed = skill_command("resume", history.run_id, "--skill", tmp_path / "skill", "--interrupted=rerun", "--json")
    assert resumed.json["status"] == "completed"


async def mend_and_test(ctx):
    await ctx.agent("main", "Mend it.")
    ctx.require((await ctx.run_command("test -e mended")).exit_code == 0, "it is mended")


@pytest.mark.parametrize("trouble", [f"{RATE_LIMITED}; exit 1", "kill -KILL $$"], ids=["provider", "machine"])
def test_a_requirement_that_fails_after_a_step_with_no_verdict_can_be_resumed(stub, tmp_path, trouble):
    spec = spec_of(stub, once(tmp_path, trouble), "touch mended")

    failed = run_workflow(mend_and_test, spec, fail_fast=False)

    assert (failed.status, failed.resumable) == ("failed", True)
    assert run_workflow(mend_and_test, replace(spec, resume=failed.run_id), interrupted="rerun").ok


def test_a_failure_that_the_program_made_up_for_excuses_no_requirement(stub, tmp_path):
    async def main(ctx):
        await ctx.agent("main", "Try.")
        await mend_and_test(ctx)

    spec = spec_of(stub, once(tmp_path, f"{RATE_LIMITED}; exit 1"))
    assert run_workflow(main, spec, fail_fast=False).status == "blocked"


def test_a_requirement_that_fails_after_the_agents_own_failure_is_final(stub):
    spec = spec_of(stub, say(result("I give up.", is_error=True)), "exit 1")
    assert run_workflow(mend_and_test, spec, fail_fast=False).status == "blocked"
