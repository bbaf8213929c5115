"""A session leaves no task behind, and nothing in it waits for the garbage collector."""

import asyncio
import gc
import threading
from dataclasses import replace

import anyio
import pytest

from harness import BlockingSession, HarnessError, open_session
from harness.sessions import event_buffer
from tests.sessions.stubs import ask, spec_of
from tests.support.agents import FINISH, START

pytestmark = pytest.mark.anyio
on_both = pytest.mark.parametrize("anyio_backend", ["asyncio", "trio"])


@pytest.fixture(autouse=True)
def no_collector():
    gc.disable()
    yield
    gc.enable()


def tasks():
    return {task.coro for task in anyio.get_running_tasks()}


@on_both
@pytest.mark.parametrize("backend", ["rpc", "cli"])
async def test_no_task_outlives_close(scripted, backend):
    callback = {"on_approval": lambda event: anyio.sleep_forever()} if backend == "rpc" else {}
    spec = scripted(f"{START}; {ask()}", before=":" if callback else f"{START}; sleep 60", **callback)
    before = tasks()
    session = await open_session(replace(spec, backend=backend))
    async for event in session.start_turn("Go.").events:
        if event.kind == ("approval" if callback else "started"):
            break
    assert tasks() > before
    await session.close()

    assert tasks() == before


@on_both
@pytest.mark.parametrize("command", ["exit 3", "sleep 60"])
async def test_no_task_outlives_a_failed_open(stub, workdir, command):
    before = tasks()
    with pytest.raises(HarnessError):
        await open_session(spec_of(stub.executable(command), workdir, request_timeout_seconds=0.2, grace_seconds=0.1))

    assert tasks() == before


@on_both
async def test_no_task_outlives_a_cancelled_open(stub, workdir, census):
    before = tasks()
    async with anyio.create_task_group() as group:
        group.start_soon(open_session, spec_of(stub.executable(census.sleeper), workdir, grace_seconds=0.1))
        await anyio.to_thread.run_sync(census.wait_for, 1)
        group.cancel_scope.cancel()

    assert (tasks(), census.survivors()) == (before, [])


async def test_a_close_that_is_cancelled_again_and_again_still_joins(scripted, census):
    before = tasks()
    session = await open_session(scripted(f"{START}; {census.sleeper}", grace_seconds=0.2))
    await anext(session.start_turn("Go.").events)
    await anyio.to_thread.run_sync(census.wait_for, 1)
    closing = asyncio.create_task(session.close())
    while not closing.done():
        await anyio.sleep(0.01)
        closing.cancel()

    assert (closing.cancelled(), tasks(), census.survivors()) == (True, before, [])


async def test_a_session_that_nobody_holds_is_not_collected(stub, workdir):
    before = len(tasks())
    await open_session(replace(spec_of(stub.executable(":"), workdir), backend="cli"))
    gc.collect()

    (owner,) = (task for task in asyncio.all_tasks() if "Supervisor" in task.get_coro().__qualname__)
    owner.cancel()
    await asyncio.wait([owner])
    assert len(tasks()) == before


async def leave(events, at):
    async for event in events:
        if event.kind == at:
            break


async def then_the_result(turn, events, at):
    await leave(events, at)
    return await turn.result


async def then_the_result_in_another_task(turn, events, at):
    await leave(events, at)
    return await asyncio.ensure_future(turn.result)


async def in_a_task_that_ends(turn, events, at):
    return (await asyncio.gather(leave(events, at), turn.result))[1]


@pytest.mark.parametrize("at", ["started", "approval"])
@pytest.mark.parametrize("follow", [then_the_result, then_the_result_in_another_task, in_a_task_that_ends])
async def test_a_request_does_not_wait_for_a_loop_that_was_left(scripted, follow, at):
    async with await open_session(scripted(f"{START}; {ask()}", on_answer=FINISH, timeout_seconds=20)) as session:
        turn = session.start_turn("Go.")
        kept = turn.events
        result = await follow(turn, kept, at)

        assert (result.status, result.denied_tools) == ("completed", ["Bash"])
        assert [event.kind async for event in kept][-1] == "finished"


async def test_a_reader_that_never_comes_back_is_given_up_on(scripted, monkeypatch):
    monkeypatch.setattr(event_buffer, "ABSENCE_SECONDS", 0.05)
    async with await open_session(scripted(f"{START}; {ask()}", on_answer=FINISH)) as session:
        turn = session.start_turn("Go.")
        waiting, kept = asyncio.ensure_future(turn.result), turn.events
        await leave(kept, "started")

        assert (await waiting).denied_tools == ["Bash"]


async def test_a_reader_may_take_its_time_over_a_request_while_another_waits(scripted, monkeypatch):
    monkeypatch.setattr(event_buffer, "ABSENCE_SECONDS", 0.5)
    requests, last = f"{ask('Read', 'first')}; {ask('Bash', 'second')}", f"case $line in *second*) {FINISH};; esac"
    async with await open_session(scripted(requests, on_answer=last)) as session:
        turn = session.start_turn("Go.")
        waiting, events = asyncio.ensure_future(turn.result), turn.events
        for seconds in (0.8, 0):
            request = await asyncio.wait_for(anext(events), 60)
            await anyio.sleep(seconds)
            await session.respond_approval(request.request_id, "once")

        assert ((await waiting).ok, (await waiting).denied_tools) == (True, [])


def test_a_request_does_not_wait_for_a_thread_that_has_ended(scripted):
    with BlockingSession(scripted(f"{START}; {ask()}", on_answer=FINISH, timeout_seconds=20)) as session:
        turn = session.start_turn("Go.")
        kept = turn.events
        (reader := threading.Thread(target=next, args=[kept])).start()
        reader.join()

        assert (turn.result.status, turn.result.denied_tools) == ("completed", ["Bash"])
