"""What an agent's folder is warned of, and that every kind of job passes the warning on, once."""

import anyio
import pytest

from harness import Agent, RunSpec, SessionSpec, build_command, open_session, plan, run, run_batch, run_workflow
from tests.batch.support import contender, plan_of
from tests.support.agents import FINISH, START
from tests.support.cli import agent_flags, harness
from tests.workflows.skills.support import skill_command, write_skill

CUT = "agent.yaml, line 1: `instructions` ends at ' #'"


@pytest.mark.parametrize(
    ("settings", "name", "policy", "is_warned_of"),
    [
        ("", "pi", "upstream", True),
        ("permissions: {approval: never}", "opencode", "upstream", True),
        ("", "claude-code", "upstream", False),
        ("", "pi", "bypass", False),
        ("tools: {shell: true}", "pi", "upstream", False),
        ("permissions: {access: read}", "pi", "upstream", False),
        ("permissions: {access: full}", "pi", "upstream", False),
    ],
)
def test_a_folder_that_states_no_limit_on_a_cli_that_approves_everything(folder, settings, name, policy, is_warned_of):
    root = folder({"agent.yaml": f"description: Reviews.\n{settings}"})

    warnings = plan(RunSpec(name, "Go.", "/project", agent=root, permission_policy=policy)).warnings

    assert ["To silence this, put `permissions: {access: read}`" in each for each in warnings] == [True] * is_warned_of


def test_an_agent_defined_in_python_is_not_taken_for_one_of_yokes():
    assert plan(RunSpec("pi", "Go.", "/project", agent=Agent("Review."))).warnings == ()


@pytest.fixture
def spec(folder, stub, workdir):
    steps = "steps: [{name: a, prompt: Go.}, {name: b, prompt: '{a}'}]"
    root = folder({"agent.yaml": "instructions: Fix issue #123", "workflows/flow.yaml": steps})
    return RunSpec("claude-code", "Go.", workdir, agent=root, executable=stub.executable(START, FINISH))


def in_a_session(spec):
    async def converse():
        options = {"agent": spec.agent, "executable": spec.executable}
        async with await open_session(SessionSpec(spec.harness, "cli", spec.workdir, **options)) as session:
            return (await session.run("Go.")).warnings

    return anyio.run(converse)


@pytest.mark.parametrize(
    "warnings_of",
    [
        lambda spec: run(spec).warnings,
        lambda spec: build_command(spec, interactive=True).warnings,
        lambda spec: run_workflow("flow", spec).warnings,
        lambda spec: harness("agent", "explain", spec.agent, "-h", spec.harness).stderr.splitlines(),
        in_a_session,
    ],
    ids=["run", "command", "workflow", "explain", "session"],
)
def test_a_job_has_its_agents_warning(spec, warnings_of):
    assert [CUT in warning for warning in warnings_of(spec)] == [True]


def test_a_batch_notes_it(spec, stub, tmp_path):
    notes = []
    runs = [contender(stub, START, FINISH, name=name, agent=spec.agent) for name in "ab"]

    run_batch(plan_of(*runs), tmp_path / "out", on_note=notes.append)

    assert [CUT in note for note in notes] == [True]


def test_a_skill_prints_it(spec, stub, tmp_path):
    write_skill(skill := tmp_path / "skill", "return 1")

    done = skill_command("run", skill, *agent_flags(stub, START, FINISH), "--agent", spec.agent)

    assert (done.status, done.stderr.count(CUT)) == (0, 1)
