import asyncio
import os
from dataclasses import replace

import anyio
import pytest

from harness import HarnessError
from harness.contract.goal import Goal
from harness.sessions.session import open_session
from harness.sessions.spec import SessionSpec
from tests.support.agents import FINISH, START, message, result, say

pytestmark = pytest.mark.anyio

FLOOD = f"for _ in $(seq 50); do {say(message('More.'))}; done"


@pytest.mark.parametrize("anyio_backend", ["asyncio", "trio"])
async def test_each_turn_has_its_own_events_and_spend(scripted):
    second_total = say(result("Again.", tokens_in=130, tokens_out=27, cost=0.75))
    session = await open_session(scripted(f"{START}; {say(message('Hi.'))}; {FINISH}", second_total))
    turn = session.start_turn("One.")
    events = [event async for event in turn.events]
    first, second = await turn.result, await session.run("Two.")
    await session.close()

    assert [event.kind for event in events] == ["started", "text", "usage", "finished"]
    assert (events[1].type, events[1].raw) == ("assistant", message("Hi."))
    assert (first.status, first.ok, first.text, first.tokens_in, first.cost_usd) == (
        "completed",
        True,
        "Done.",
        100,
        0.25,
    )
    assert (second.text, second.tokens_in, second.tokens_out, second.cost_usd) == ("Again.", 30, 7, 0.5)
    assert await turn.result is first


async def test_a_turn_progresses_while_nobody_waits_and_keeps_its_events(scripted, workdir):
    async with await open_session(scripted(f"{FINISH}; touch over")) as session:
        turn = session.start_turn("Go.")
        while not (workdir / "over").exists():
            await anyio.sleep(0.01)
        assert (await asyncio.wait_for(turn.result, 60)).ok
        assert [event.kind async for event in turn.events] == ["usage", "finished"]


async def test_a_second_turn_during_a_turn_is_refused_and_an_interrupt_frees_the_session(scripted, heard):
    async with await open_session(scripted(START, FINISH)) as session:
        turn = session.start_turn("One.")
        await anext(turn.events)
        with pytest.raises(HarnessError, match="a turn is active"):
            session.start_turn("Too soon.")
        await session.interrupt()
        await session.interrupt()

        assert ((await turn.result).status, (await turn.result).failure.kind) == ("interrupted", "cancelled")
        assert (await session.run("Two.")).ok
    assert [line["message"]["content"] for line in heard() if line["type"] == "user"] == ["One.", "Two."]


async def test_a_turn_interrupted_at_once_is_never_sent(scripted, heard):
    async with await open_session(scripted(FINISH)) as session:
        turn = session.start_turn("Never mind.")
        await session.interrupt()

        assert (await turn.result).status == "interrupted"
        assert (await session.run("Go.")).ok
    assert "Never mind" not in str(heard())


async def test_cancelling_run_interrupts_its_turn(scripted):
    async with await open_session(scripted(":", FINISH)) as session:
        with anyio.move_on_after(0.1):
            await session.run("One.")
        assert (await session.run("Two.")).ok


@pytest.mark.parametrize(
    ("output", "limits", "status", "kind"),
    [
        (":", {"timeout_seconds": 0.1}, "timed-out", "timeout"),
        (say(message("Hi.", tokens_in=900, tokens_out=200)), {"max_tokens": 1000}, "interrupted", "budget"),
        (say(message("Hi.", tokens_in=10**5, tokens_out=1)), {"max_cost_usd": 0.1}, "interrupted", "budget"),
        (FINISH, {"output_schema": {"type": "object"}}, "agent-error", "invalid-output"),
        (say(result("API Error: 401", is_error=True)), {}, "agent-error", "auth"),
    ],
)
async def test_a_failed_turn_leaves_the_session_usable(scripted, output, limits, status, kind):
    async with await open_session(scripted(output, FINISH)) as session:
        failed = await session.run("One.", **limits)

        assert (failed.status, failed.failure.kind, failed.ok) == (status, kind, False)
        assert (await session.run("Two.")).ok


async def test_a_schema_is_asked_for_and_checked(scripted, heard):
    schema = {"type": "object", "required": ["n"]}
    async with await open_session(scripted(say(result('{"n": 1}')), FINISH, output_schema=schema)) as session:
        assert (await session.run("One.")).data == {"n": 1}
        assert (await session.run("Two.", output_schema=None)).ok
    assert ["JSON Schema" in str(line) for line in heard()[1:]] == [True, False]


async def test_events_that_nobody_takes_fail_the_turn(scripted):
    async with await open_session(scripted(FLOOD, FINISH, max_buffered_events=10)) as session:
        turn = session.start_turn("One.")
        while "interrupt" not in (session.reference.workdir / "heard").read_text():
            await anyio.sleep(0.01)
        events = [event async for event in turn.events]

        assert (len(events), events[-1].failure.kind, (await turn.result).status) == (11, "limit", "protocol-error")
        assert (await session.run("Two.")).ok


@pytest.mark.parametrize("fails", [False, True])
async def test_awaiting_only_the_result_outlasts_the_buffer_and_a_late_reader_is_told(scripted, fails):
    spec = scripted(f"{FLOOD}; {say(result(is_error=fails))}", max_buffered_events=10)
    async with await open_session(spec) as session:
        turn = session.start_turn("Go.")
        assert (await turn.result).status == ("agent-error" if fails else "completed")
        with pytest.raises(HarnessError, match="all but the first 10 events were dropped"):
            [event async for event in turn.events]


async def test_a_prompt_larger_than_a_pipe_arrives_whole(scripted, heard):
    prompt = "é\u2028\n" * 30_000
    async with await open_session(scripted(FINISH)) as session:
        assert (await session.run(prompt)).ok
    assert heard()[-1]["message"]["content"] == prompt


async def test_a_goal_goes_with_each_prompt_until_it_is_cleared(scripted, heard):
    async with await open_session(scripted(FINISH, FINISH, goal="Ship it.")) as session:
        assert (await session.get_goal()).goal == Goal("Ship it.")
        await session.run("One.")
        await session.clear_goal()
        await session.run("Two.")
        assert await session.get_goal() is None
    assert ["Ship it." in str(line) for line in heard()[1:]] == [True, False]


async def test_the_lease_lasts_as_long_as_the_session(scripted, workdir):
    spec = scripted(FINISH, instructions="Be brief.", instructions_via="file")
    async with await open_session(spec) as session:
        await session.run("Go.")
        assert "Be brief." in (workdir / "CLAUDE.md").read_text()
        with pytest.raises(HarnessError) as refusal:
            await open_session(replace(spec, instructions="Another."))

    assert refusal.value.code == "instruction-conflict"
    assert os.listdir(workdir) == ["heard"]


async def test_turns_of_the_cli_backend_resume_each_other(stub, workdir):
    executable = stub.executable('echo "$@" >> argv', "cat >> prompts", START, FINISH)
    spec = SessionSpec("claude-code", "cli", workdir, executable=executable)
    async with await open_session(spec) as session:
        assert session.reference.session_id is None
        first, second = await session.run("One."), await session.run("Two.")

    assert (first.status, first.tokens_in, second.status) == ("completed", 100, "completed")
    assert ["--resume session-1" in line for line in (workdir / "argv").read_text().splitlines()] == [False, True]
    assert (workdir / "prompts").read_text() == "One.Two."
