import anyio
import pytest

from harness.agents.definition import Agent
from harness.agents.parts import Tools
from harness.contract.goal import Goal
from harness.sessions.options import ClaudeSessionOptions, OpenCodeOptions
from harness.sessions.session import open_session
from harness.sessions.spec import SessionSpec
from tests.support.agents import FINISH, START


@pytest.mark.parametrize(("own", "pursued"), [(None, "Inherited."), (Goal("Own."), "Own.")])
def test_a_session_holds_its_agents_goal_as_its_own(stub, workdir, own, pursued):
    show = 'for word; do [ -f "$word" ] && cat "$word"; done >> heard; cat >> heard; echo "<end>" >> heard'
    agent = Agent("Work.", goal=Goal("Inherited."))
    spec = SessionSpec(
        "claude-code", "cli", workdir, agent=agent, goal=own, executable=stub.executable(START, show, FINISH)
    )

    async def converse():
        async with await open_session(spec) as session:
            await session.run("First.")
            await session.clear_goal()
            await session.run("Second.")

    anyio.run(converse)

    turns = (workdir / "heard").read_text().split("<end>")[:-1]
    found = [[text for text in ("Work.", "Inherited.", "Own.") if text in turn] for turn in turns]
    assert found == [["Work.", pursued], ["Work."]]


@pytest.mark.parametrize(
    ("harness", "options", "message"),
    [
        ("opencode", {"opencode": OpenCodeOptions("http://127.0.0.1:1", "none")}, "agent: applies only to an opencode"),
        ("claude-code", {"claude": ClaudeSessionOptions(tools=["Read"])}, "claude.tools: conflicts with the agent's"),
    ],
)
def test_a_session_that_could_not_hold_the_limits_is_refused(workdir, refusal, harness, options, message):
    spec = SessionSpec(harness, "rpc", workdir, agent=Agent("Work.", tools=Tools(shell=True)), **options)

    assert refusal(anyio.run, open_session, spec).startswith(message)
