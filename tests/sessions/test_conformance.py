"""Every backend on its real CLI, as far as its capabilities claim. Sessions are few, since each start is slow."""

import json
import pickle
from dataclasses import replace

import anyio
import psutil
import pytest

from harness.rehearsal import Say, Shell
from harness.sessions.reference import Message, SessionReference
from harness.sessions.registry import get_session_capabilities
from harness.sessions.session import open_session
from tests.sessions.conformance import BACKENDS, PATIENCE_SECONDS, Take, staged
from tests.support.processes import is_alive, python_program, wait_until

pytestmark = [pytest.mark.real, pytest.mark.anyio, pytest.mark.timeout(3 * PATIENCE_SECONDS)]

FIRST_PROMPT = "/Remember the word heliotrope, naïve 🌱 as it is."
UNCOUNTED_COMPACTION = {("hermes", "acp"), ("omp", "sdk")}
CALLER = """
    import asyncio, pickle, sys
    from dataclasses import replace
    from harness.sessions.registry import get_session_capabilities
    from harness.sessions.session import open_session

    async def main(spec):
        asks = get_session_capabilities(spec.harness, spec.backend).supports("approvals")
        session = await open_session(replace(spec, on_approval=(lambda event: "once") if asks else None))
        print(await session.run("Take your time."))

    with open(sys.argv[1], "rb") as file:
        asyncio.run(main(pickle.load(file)))
"""


def risky(rehearsal, command):
    """Some CLIs ask only before what looks destructive. Some that cannot ask refuse it."""
    asks = get_session_capabilities(rehearsal.spec.harness, rehearsal.spec.backend).supports("approvals")
    return Shell(f"rm -rf ./nothing-here; {command}" if asks else command)


@pytest.mark.parametrize(("harness", "backend"), BACKENDS)
async def test_backend(harness, backend, workdir, census, tmp_path):
    with staged(harness, backend, workdir) as rehearsal:
        async with await open_session(rehearsal.spec) as session:
            can = session.capabilities.supports
            await runs_a_tool(rehearsal, session, workdir)
            if can("approvals"):
                await obeys_a_rejection(rehearsal, session, workdir)
            if can("interrupt"):
                await is_interrupted_in_a_tool(rehearsal, session, census)
            await remembers(rehearsal, session, "Second answer.")
            await manages_its_history(session)
            stored = json.dumps(session.reference.to_dict())

        spec = rehearsal.spec
        if can("resume"):
            spec = replace(spec, resume=SessionReference.from_dict(json.loads(stored)))
            await resumes(rehearsal, spec)
        dies_with_its_caller(rehearsal, census, tmp_path)


async def runs_a_tool(rehearsal, session, workdir):
    take = await Take(rehearsal, session, [risky(rehearsal, "echo hi > made.txt"), Say("First answer.")]).play(
        FIRST_PROMPT, "once"
    )

    take.check_completed("First answer.")
    assert FIRST_PROMPT in take.sent
    assert (workdir / "made.txt").read_text() == "hi\n"
    assert take.result.session_id == session.reference.session_id is not None
    assert len(take.of_kind("approval")) == session.capabilities.supports("approvals")
    if session.capabilities.supports("events"):
        (call,), (returned,) = take.of_kind("tool_call"), take.of_kind("tool_result")
        assert "made.txt" in str(call.input)
        assert (returned.call_id, returned.is_error) == (call.call_id, False)


async def obeys_a_rejection(rehearsal, session, workdir):
    """The script has no last word, since some CLIs end the turn at a rejection and would leave it unplayed."""
    take = await Take(rehearsal, session, [risky(rehearsal, "touch forbidden.txt")]).play("Try this.", "reject")

    (request,) = take.of_kind("approval")
    assert "forbidden.txt" in str(request.input)
    assert not (workdir / "forbidden.txt").exists()
    assert request.tool in take.result.denied_tools
    take.check_spend(take.result)


async def is_interrupted_in_a_tool(rehearsal, session, census):
    take = Take(rehearsal, session, [risky(rehearsal, census.sleeper)])
    async with anyio.create_task_group() as group:
        group.start_soon(take.play, "Wait a while.", "once")
        await anyio.to_thread.run_sync(wait_until, census.pids, PATIENCE_SECONDS)
        await session.interrupt()

    assert (take.result.status, take.result.failure.kind) == ("interrupted", "cancelled")
    await anyio.to_thread.run_sync(wait_until, lambda: not census.survivors(), 10)


async def remembers(rehearsal, session, answer):
    take = await Take(rehearsal, session, [Say(answer)]).play("What was the word?")

    take.check_completed(answer)
    assert "heliotrope" in take.sent
    assert "First answer." not in "".join(event.text for event in take.of_kind("text"))


async def manages_its_history(session):
    can = session.capabilities.supports
    if can("list_models"):
        assert await session.list_models()
    if can("rename"):
        await session.rename("A new title")
    if can("tag"):
        await session.tag("keep")
    if can("list_sessions"):
        (listed,) = await session.list_sessions()
        assert listed.reference.session_id == session.reference.session_id
        assert listed.title == "A new title" or not can("rename")
        assert listed.tag == ("keep" if can("tag") else None)
    if can("history"):
        history = await session.history()
        assert history[0].role == "user"
        assert FIRST_PROMPT in history[0].text
        assert Message("assistant", "First answer.") in history


async def resumes(rehearsal, spec):
    async with await open_session(spec) as session:
        assert session.reference.session_id == spec.resume.session_id
        await remembers(rehearsal, session, "Third answer.")
        if session.capabilities.supports("fork"):
            async with await session.fork() as copy:
                await remembers(rehearsal, copy, "Answer of the copy.")
                assert copy.reference.session_id not in (None, session.reference.session_id)
        if session.capabilities.supports("compact"):
            take = Take(rehearsal, session, [])
            result = await session.compact()
            assert (result.status, result.failure) == ("completed", None)
            if (spec.harness, spec.backend) in UNCOUNTED_COMPACTION:
                assert (result.tokens_in, result.tokens_out, result.cost_usd) == (None, None, None)
            else:
                take.check_spend(result)
            assert "Answer of the copy." not in take.sent


def dies_with_its_caller(rehearsal, census, tmp_path):
    (tmp_path / "spec").write_bytes(pickle.dumps(rehearsal.spec))
    rehearsal.extend([risky(rehearsal, census.sleeper)])
    before = len(census.pids())
    with python_program(CALLER, tmp_path / "spec") as caller:
        wait_until(lambda: len(census.pids()) > before or caller.poll() is not None, PATIENCE_SECONDS)
        tree = [*psutil.Process(caller.pid).children(recursive=True), *census.survivors()]
        assert census.survivors()
        caller.kill()
        wait_until(lambda: not any(map(is_alive, tree)))
