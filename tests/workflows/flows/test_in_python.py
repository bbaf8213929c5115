"""Workflows that are defined with `Workflow` and `Step`."""

from dataclasses import replace

import pytest

from harness import Agent, Goal, HarnessError, Step, Workflow

NOTES = Workflow(
    "notes",
    args="v2",
    steps=[
        Step("draft", "Draft #1: {input}.", run={"goal": Goal("Be brief.")}),
        Step("review", "Review {draft}", agent="reviewer"),
        Step("shout", "{review}", run="! false && tr a-z A-Z"),
    ],
)
AGENT = Agent("Lead.", subagents={"reviewer": Agent("Review.")}, workflows={"notes": NOTES})


async def greet(ctx):
    return await ctx.agent("main", f"Greet {ctx.args}.")


def test_a_graph_runs_by_name_by_itself_and_once_saved(project, tmp_path):
    AGENT.save(tmp_path / "saved")
    ways = [("notes", AGENT), (NOTES, replace(AGENT, workflows={}, workflow_files={})), ("notes", tmp_path / "saved")]

    outputs = [project.run(workflow, agent=agent).output for workflow, agent in ways]

    assert outputs == ["<REVIEW <DRAFT #1: V2.>>"] * 3
    assert Agent.from_folder(tmp_path / "saved") == AGENT


def test_a_function_runs_but_cannot_be_saved(project, tmp_path):
    agent = Agent("Lead.", workflows={"greet": Workflow("greet", handler=greet, args="you")})

    assert project.run("greet", agent=agent).output == "<Greet you.>"
    with pytest.raises(HarnessError, match="a folder cannot hold a function"):
        agent.save(tmp_path / "saved")
    assert not (tmp_path / "saved").exists()


def test_a_program_takes_the_place_of_a_folders_workflow_of_that_name(project, tmp_path):
    project.steps(old="Go.")
    (program := tmp_path / "program.py").write_text("def main(ctx):\n    return 'new'")
    workflows = {"flow": Workflow("flow", program_path=program)}

    assert project.run(agent=replace(Agent.from_folder(project.folder), workflows=workflows)).output == "new"


@pytest.mark.parametrize(
    ("define", "message"),
    [
        (lambda: Workflow("a"), "give exactly one of"),
        (lambda: Workflow("a", script="1", handler=greet), "handler and script: give exactly one of"),
        (lambda: Workflow("../a", script="1"), "cannot be the name of a folder"),
        (lambda: Workflow("a", program_path="missing.py"), "missing.py: cannot be read"),
        (lambda: Workflow("a", steps=["Go."]), r"steps\[0\]: expected a Step"),
        (lambda: Agent("Lead.", workflows={"other": NOTES}), "has the name 'notes'"),
    ],
)
def test_a_wrong_definition_is_refused(define, message):
    with pytest.raises(HarnessError, match=message):
        define()
