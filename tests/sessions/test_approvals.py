import asyncio

import anyio
import pytest

from harness import HarnessError
from harness.sessions.blocking import BlockingSession
from harness.sessions.session import open_session
from harness.sessions.stored import allow_tools
from tests.sessions.stubs import ask
from tests.support.agents import FINISH, START, say

pytestmark = pytest.mark.anyio

QUESTION = ask("AskUserQuestion", questions=[{"question": "Which?", "options": [{"label": "This"}]}])


@pytest.fixture
def asking(scripted):
    return lambda request=None, **fields: scripted(
        f"{START}; {request or ask(command='ls')}", on_answer=FINISH, **fields
    )


@pytest.fixture
def answers(heard):
    return lambda: [line["response"]["response"] for line in heard() if line["type"] == "control_response"]


@pytest.mark.parametrize(("decision", "behavior", "denied"), [("once", "allow", []), ("reject", "deny", ["Bash"])])
async def test_the_reader_answers_in_its_own_time(asking, answers, decision, behavior, denied):
    async with await open_session(asking()) as session:
        turn = session.start_turn("Go.")
        waiting = asyncio.ensure_future(turn.result)
        async for event in turn.events:
            if event.kind == "approval":
                assert (event.tool, event.input, event.call_id) == ("Bash", {"command": "ls"}, "call-1")
                await anyio.sleep(0.05)
                with pytest.raises(HarnessError, match="expected 'once' or 'reject'"):
                    await session.respond_approval(event.request_id, "always")
                await session.respond_approval(event.request_id, decision)

        assert ((await waiting).ok, (await waiting).denied_tools) == (True, denied)
    assert [answer["behavior"] for answer in answers()] == [behavior]


async def only_the_result(turn):
    await turn.result


async def all_events(turn):
    [event async for event in turn.events]


async def a_loop_left_early(turn):
    async for _ in turn.events:
        break
    await asyncio.wait_for(turn.result, 60)


async def a_reader_put_aside(turn):
    events = turn.events
    await anext(events)
    await turn.result


@pytest.mark.parametrize("follow", [only_the_result, all_events, a_loop_left_early, a_reader_put_aside])
async def test_what_nobody_answers_is_rejected(asking, answers, follow):
    async with await open_session(asking()) as session:
        await follow(session.start_turn("Go."))
        await session.respond_approval("ask-1", "reject")
        with pytest.raises(HarnessError, match="is closed"):
            await session.respond_approval("ask-1", "once")

    assert [answer["behavior"] for answer in answers()] == ["deny"]


@pytest.mark.parametrize(("seconds", "behavior"), [(60, "allow"), (0.01, "deny")])
async def test_a_timeout_keeps_a_request_open_after_the_reader_has_moved_on(asking, answers, seconds, behavior):
    async with await open_session(
        asking(f"{ask()}; {say({'type': 'later'})}", approval_timeout_seconds=seconds)
    ) as session:
        async for event in session.start_turn("Go.").events:
            if event.type == "later" and behavior == "allow":
                await anyio.sleep(0.05)
                await session.respond_approval("ask-1", "once")

    assert [answer["behavior"] for answer in answers()] == [behavior]


async def approve_later(event):
    await anyio.sleep(0.01)
    return "once"


@pytest.mark.parametrize(
    ("tool", "fields", "behavior"),
    [
        ("Grep", {"request_policy": allow_tools("read", "search")}, "allow"),
        ("Bash", {"request_policy": allow_tools("read", "search")}, "deny"),
        ("mcp__notes__read", {"request_policy": allow_tools("read")}, "deny"),
        ("mcp__notes__read", {"request_policy": allow_tools("mcp__notes__read")}, "allow"),
        ("AskUserQuestion", {"request_policy": allow_tools("question")}, "deny"),
        ("Bash", {"request_policy": allow_tools("read"), "on_approval": approve_later}, "allow"),
        ("Bash", {"on_approval": lambda event: None}, "deny"),
    ],
)
async def test_a_policy_or_a_callback_answers(asking, answers, tool, fields, behavior):
    async with await open_session(asking(ask(tool), **fields)) as session:
        assert (await session.run("Go.")).ok
    assert [answer["behavior"] for answer in answers()] == [behavior]


@pytest.mark.parametrize("callback", [lambda event: 1 / 0, lambda event: True])
async def test_a_failing_callback_approves_nothing_and_fails_the_turn(asking, answers, callback):
    async with await open_session(asking(on_approval=callback)) as session:
        assert (await session.run("Go.")).failure.kind == "callback"
    assert [answer["behavior"] for answer in answers()] == ["deny"]


async def test_an_interrupt_rejects_what_a_callback_still_ponders(asking, answers):
    async with await open_session(asking(on_approval=lambda event: anyio.sleep_forever())) as session:
        turn = session.start_turn("Go.")
        async for event in turn.events:
            if event.kind == "approval":
                await session.interrupt()
        assert (await turn.result).status == "interrupted"
    assert [answer["behavior"] for answer in answers()] == ["deny"]


@pytest.mark.parametrize("anyio_backend", ["asyncio", "trio"])
async def test_a_callback_may_close_its_session(asking, answers):
    async def give_up(event):
        await session.close()
        return "once"

    session = await open_session(asking(on_approval=give_up))
    assert (await session.run("Go.")).status == "closed"
    await session.close()
    assert [answer["behavior"] for answer in answers()] == ["deny"]


async def test_an_answer_that_a_timeout_overtook_is_no_error(scripted, answers):
    async with await open_session(scripted(ask(), approval_timeout_seconds=60)) as session:
        turn = session.start_turn("Go.", timeout_seconds=0.2)
        request = await anext(turn.events)
        assert (await turn.result).status == "timed-out"
        await session.respond_approval(request.request_id, "once")
    assert [answer["behavior"] for answer in answers()] == ["deny"]


async def test_a_reader_can_tell_what_the_policy_left_to_it(scripted, answers):
    requests = f"{ask('Read', 'first')}; {ask('Bash', 'second')}"
    spec = scripted(requests, on_answer=f"case $line in *second*) {FINISH};; esac", request_policy=allow_tools("read"))
    async with await open_session(spec) as session:
        events = session.start_turn("Go.").events
        left = [event.tool async for event in events if event.request_id and session.needs_answer(event.request_id)]
        with pytest.raises(HarnessError, match="it was answered with 'once'"):
            await session.respond_approval("first", "reject")

    assert (left, [answer["behavior"] for answer in answers()]) == (["Bash"], ["allow", "deny"])


async def test_a_cancelled_reader_holds_no_request_open(scripted, workdir):
    async with await open_session(
        scripted(f"until [ -f go ]; do sleep 0.01; done; {ask()}", on_answer=FINISH)
    ) as session:
        turn = session.start_turn("Go.")
        reader = asyncio.ensure_future(all_events(turn))
        await anyio.wait_all_tasks_blocked()
        reader.cancel()
        (workdir / "go").touch()
        outcome, _ = await asyncio.gather(turn.result, reader, return_exceptions=True)

    assert (outcome.status, outcome.denied_tools, reader.cancelled()) == ("completed", ["Bash"], True)


async def test_a_withdrawn_request_gets_no_answer(scripted, answers):
    withdrawal = say({"type": "control_cancel_request", "request_id": "ask-1"})
    async with await open_session(scripted(f"{ask()}; {withdrawal}; {FINISH}", approval_timeout_seconds=60)) as session:
        assert (await session.run("Go.")).denied_tools == []
        await session.respond_approval("ask-1", "once")
    assert answers() == []


def test_a_script_answers_a_question(asking, answers):
    with BlockingSession(asking(QUESTION)) as session:
        turn = session.start_turn("Go.")
        for event in turn.events:
            if event.kind == "approval":
                assert event.input == {"questions": [{"id": "Which?", "text": "Which?", "options": ["This"]}]}
                with pytest.raises(HarnessError, match="an answer to each"):
                    session.respond_approval(event.request_id, "once")
                session.respond_approval(event.request_id, {"Which?": "This"})

    assert turn.result.ok
    assert answers()[0]["updatedInput"]["answers"] == {"Which?": "This"}
    session.close()
    with pytest.raises(HarnessError, match="the session was closed"):
        session.run("Again.")


@pytest.mark.parametrize("keeps_its_iterator", [True, False])
def test_a_script_that_stops_reading_rejects(asking, answers, keeps_its_iterator):
    with BlockingSession(asking()) as session:
        turn = session.start_turn("Go.")
        events = turn.events
        next(events)
        if not keeps_its_iterator:
            events.close()
        assert turn.result.denied_tools == ["Bash"]
