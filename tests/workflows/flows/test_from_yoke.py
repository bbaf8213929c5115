"""Workflows in the shapes that Yoke saves, and programs with its habits."""

import pytest

from harness import Goal, HarnessError, Permissions

ARGS = {"scope": "a b; $(c)", "files": ["x.py", {"n": 1}]}


def test_a_placeholder_takes_a_member_of_the_input_or_of_a_steps_data(project):
    project.steps(
        count={"prompt": "In {input[scope]}: {input[files][1]}", "output_schema": {"type": "object"}},
        show={"run": "printf '%s|' {count[n]} {input[scope]} {input[files][0]}"},
    )

    result = project.run(args=ARGS)

    assert (project.prompts, result.output) == (['In a b; $(c): {"n": 1}'], "1|a b; $(c)|x.py|")


@pytest.mark.parametrize(
    ("last", "given", "message"),
    [
        ("{input[scop]}", {"args": ARGS}, r"step last: \{input\[scop\]\}: input is not JSON that has this member"),
        ("{input[files][2]}", {"args": ARGS}, "input is not JSON that has this member"),
        ("{input[scope]}", {"input": "text"}, "Give the input as --args JSON"),
        ({"run": "echo {input[scop]}"}, {"args": ARGS}, "input is not JSON that has this member"),
        ({"prompt": "Go.", "run": {"provider": "codex"}}, {}, "Write `harness: NAME` instead"),
        ({"prompt": "Go.", "run": {"provider": {"claude": {"max_budget_usd": 1}}}}, {}, "the step's `max_cost_usd`"),
        ({"prompt": "Go.", "run": {"provider": {"claude": {"betas": []}}}}, {}, "betas: .* use --native-option"),
        ({"prompt": "Go.", "run": {"harness": "codex", "max_turns": 2}}, {}, "codex has no such limit. Write `max_"),
    ],
    ids=range(8),
)
def test_what_cannot_be_honoured_is_refused_with_what_to_write(project, last, given, message):
    project.steps(first="Go.", last=last)

    with pytest.raises(HarnessError, match=message):
        project.run(**given)
    assert project.calls == []


def test_a_member_that_a_step_did_not_give_fails_the_next(project):
    project.steps(first="Go.", last="Use {first[n]}.")

    result = project.run()

    assert (result.status, project.prompts) == ("failed", ["Go."])
    assert "first is not JSON that has this member" in result.failure.message


def test_max_turns_goes_to_the_cli_and_another_providers_settings_are_passed_over(project):
    run = "{max_turns: 3, channel: sdk, provider: {claude: {}, codex: {sandbox: read-only}}}"
    project.write({"flow/only.md": f"---\nrun: {run}\n---\nGo."})

    assert project.run().ok
    assert "--max-turns 3" in " ".join(project.calls[0]["argv"])


def test_the_id_of_a_run_to_resume_is_refused_with_the_flag_for_that(project):
    project.write({"flow/workflow.yaml": "language: javascript\nnative_name: flow\nresume_from_run_id: wf_1"})

    with pytest.raises(HarnessError, match=r"resume_from_run_id: .*Remove it.*--resume ID"):
        project.run(native=True)


@pytest.mark.parametrize(
    ("test", "is_warned_of"),
    [
        ('if step.status == "succeeded": pass', True),
        ('if step.status not in ("failed", DONE): pass', True),
        ("assert step and (not step or step.status != Status.SUCCEEDED)", True),
        ('match step.status:\n        case "succeeded": pass', True),
        ('if step.status == "ok": return "succeeded"', False),
    ],
)
def test_a_comparison_with_succeeded_is_warned_of(project, test, is_warned_of):
    start = 'DONE = "succeeded"\nclass Status: SUCCEEDED = DONE\nasync def main(ctx):\n'
    project.program(f'{start}    step = await ctx.agent("main", "Go.")\n    {test}\n')

    result = project.run()

    said = f'workflow.py, line {5 + test.count(":" + chr(10))}: compares with "succeeded"'
    assert (result.ok, [said in warning for warning in result.warnings]) == (True, [True] * is_warned_of)


def test_so_is_one_in_a_function(project):
    async def flow(ctx):
        return (await ctx.agent("main", "Go.")).status == "succeeded"

    [warning] = project.run(flow).warnings

    assert warning.startswith(f"{__file__}, line ") and warning.endswith("Test `step.ok`.")


def test_a_programs_options_may_hold_a_goal_and_permissions_as_objects(project):
    options = {"goal": Goal("Be brief."), "permissions": Permissions(access="read"), "instructions_via": "file"}

    async def flow(ctx):
        return {"has_goal": "Be brief." in (await ctx.agent("main", "look", options=options)).output}

    assert project.run(flow).output == '{"has_goal": true}'
    assert "--tools=Read,Glob,Grep" in project.calls[0]["argv"]
