from contextlib import ExitStack
from pathlib import Path

import pytest

from harness import Agent, RunSpec, Workflow
from harness.records.reading import list_records
from harness.rehearsal import CallTool, Say, Shell, Stall, rehearse
from harness.workflows.flows.running import run_workflow
from tests.support.cli import harness, started
from tests.support.processes import wait_until

pytestmark = pytest.mark.real

EXAMPLE = Path(__file__).parents[3] / "examples/workflow"


@pytest.fixture
def records(tmp_path):
    return tmp_path / "records"


def test_two_agents_killed_midway_resume_without_repeating_a_model_call(project, records):
    project.program("""
        async def main(ctx):
            draft = await ctx.agent("main", "Draft it.")
            review = await ctx.agent("reviewer", f"Review: {draft.output}", harness="claude-code")
            return await ctx.agent("main", f"Finish: {review.output}")
    """)
    scripts = {"codex": [Say("DRAFT"), Stall(100), Say("FINAL")], "claude-code": [Say("REVIEW")]}
    with ExitStack() as stack:
        codex, claude = (
            stack.enter_context(rehearse(RunSpec(name, "x", project.workdir), script))
            for name, script in scripts.items()
        )
        variables = [f"--env={name}={value}" for name, value in {**claude.spec.env, **codex.spec.env}.items()]
        command = ["workflow", project.folder, "flow", "--record-dir", records, "--json", *variables]
        first = ["-h", "codex", "-m", codex.spec.model, "-d", project.workdir, "--trust-workdir", "--no-inherit-env"]
        with started(*command, *first) as process:
            wait_until(lambda: len(codex.model.requests) == 2 or process.poll() is not None, 100)
            process.kill()
        [record] = list_records(records)
        assert (record.state, len(codex.model.ledger), len(claude.model.ledger)) == ("interrupted", 1, 1)

        result = harness(*command, "--resume", record.run_id).json

    assert (result["ok"], result["output"]) == (True, "FINAL")
    assert [step["replayed"] for step in result["steps"]] == [True, True, False]
    assert (len(codex.model.ledger), len(claude.model.ledger)) == (2, 1)
    assert "Review: DRAFT" in claude.model.requests[0].text and "Finish: REVIEW" in codex.model.requests[-1].text
    served = codex.model.total + claude.model.total
    assert (result["tokens_in"], result["tokens_out"]) == (served.tokens_in, served.tokens_out)


@pytest.mark.parametrize(("name", "words"), [("claude-code", ["notes", "version 2"]), ("codex", ["review"])])
def test_the_examples_rehearse(workdir, records, name, words):
    (workdir / "main.py").touch()
    flags = ["-h", name, "-d", workdir, "--trust-workdir", "--record-dir", records, "--max-cost-usd", "1"]

    result = harness("workflow", EXAMPLE, *words, *flags, "--rehearse", "--json").json

    assert (result["ok"], result["rehearsal"]) == (True, True), result
    assert [step["status"] for step in result["steps"]] == ["ok"] * 4
    assert result["cost_usd"] == pytest.approx(sum(step["run"]["cost_usd"] for step in result["steps"] if step["run"]))


def run_script(project, records, script, rehearse=True):
    project.write({"flow/script.js": script})
    spec = project.spec(executable=None, record=records)
    return run_workflow("flow", spec, args={"n": 2}, native=True, rehearse=rehearse)


def test_claude_code_runs_a_script_and_its_value_is_the_result(project, records):
    result = run_script(project, records, "return {said: await agent('Speak.'), twice: args.n * 2}")

    assert (result.failure, result.data) == (None, {"said": "A rehearsal.", "twice": 4})


def test_a_script_that_throws_fails_whatever_the_model_says(project, records):
    assert "Error: broken" in run_script(project, records, "throw new Error('broken')").failure.message


def test_another_script_than_the_one_asked_for_does_not_count(project, records):
    other = CallTool("Workflow", {"script": "export const meta = {name: 'a', description: 'b'}\nreturn 1"})

    assert "did not call Workflow" in run_script(project, records, "return 2", [other, Say("Done.")]).failure.message


def test_claude_code_stops_at_max_turns(project):
    project.steps(only={"prompt": "Go.", "run": {"max_turns": 2}})

    with rehearse(RunSpec("claude-code", "", project.workdir, agent=project.folder), [Shell("ls")] * 5) as rehearsal:
        result = run_workflow("flow", rehearsal.spec)

    assert (result.status, len(rehearsal.model.ledger)) == ("failed", 2)


def test_claude_code_runs_a_script_that_was_bundled_with_its_agent(workdir):
    Agent("Lead.", workflows={"count": Workflow("count", script="return 6 * 7")}).bundle("claude-code").write(workdir)
    spec = RunSpec("claude-code", "", workdir, agent=Agent("Lead."), trust_workdir=True)

    result = run_workflow(Workflow("count", native_name="count"), spec, native=True, rehearse=True)

    assert (result.failure, result.output) == (None, "42")
