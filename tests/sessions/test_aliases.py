"""A program written against harness-cli's and Yoke's names for a session."""

from dataclasses import replace

import anyio
import pytest

from harness import BlockingSession, HarnessError, LiveSession, get_session_capabilities, open_session
from tests.sessions.stubs import spec_of
from tests.sessions.test_command import opened
from tests.sessions.test_turns import FLOOD
from tests.support.agents import FINISH, START
from tests.support.cli import finish

pytestmark = pytest.mark.anyio


def test_capabilities_are_attributes_too():
    names = ("events", "interrupt", "follow_up", "resume", "concurrent_turns", "approval")
    live, one_shot = get_session_capabilities("pi"), get_session_capabilities("pi", "cli")

    assert [getattr(live, name) for name in names] == [True, True, True, True, False, True]
    assert one_shot.approval is False


async def test_each_turn_tells_of_its_process(scripted):
    turns = f"echo é >&2; sleep 0.1; {FINISH}", f"{FLOOD}; {FINISH}", "echo Broken. >&2; exit 3"
    async with await open_session(scripted(*turns, max_buffered_events=10)) as session:
        assert (isinstance(session, LiveSession), session.closed, session.active) == (True, False, None)
        turn = session.start_turn("One.")
        assert session.active is turn
        first, flooded, last = await turn.result, await session.run("Two."), await session.run("Three.")
        assert (session.closed, session.active) == (True, None)

    assert (first.turn_id, first.error, first.exit_code, first.signal) == (turn.id, None, None, None)
    assert (first.stderr, first.stderr_bytes, first.events_truncated) == ("é\n", 3, False)
    assert (flooded.ok, flooded.stderr, flooded.events_truncated) == (True, "", True)
    assert (last.status, last.error, last.exit_code, last.stderr) == ("exited", "Broken.", 3, "Broken.\n")
    assert len({first.turn_id, flooded.turn_id, last.turn_id}) == 3


def test_a_blocking_session_has_the_same_names(scripted):
    with BlockingSession(scripted(START)) as session:
        turn = session.start_turn("Wait.")
        assert (session.active.id, session.closed) == (turn.id, False)

    assert (session.active, session.closed, turn.result.turn_id) == (None, True, turn.id)


async def test_an_effort_holds_for_one_turn(stub, workdir):
    spec = spec_of(stub.executable('echo "$@" >> argv', START, FINISH), workdir, effort="high")
    async with await open_session(replace(spec, backend="cli")) as session:
        with pytest.raises(HarnessError, match="effort: claude-code has no level 'lwo'"):
            session.start_turn("Go.", effort="lwo")
        await session.run("Go.", effort="low")
        await session.run("Go.")

    commands = (await anyio.Path(workdir, "argv").read_text()).splitlines()
    assert [command.split("--effort ")[1].split()[0] for command in commands] == ["low", "high"]


def test_a_bare_id_resumes_in_json(scripted, workdir):
    executable = scripted(before='echo "$@" > argv').executable
    with opened(workdir, executable=str(executable), resume="an-id") as client:
        reference = client.until(lambda reply: reply.get("id") == 0)["result"]["reference"]
        finish(client.process)

    assert (reference["session_id"], reference["workdir"]) == ("an-id", str(workdir))
    assert "an-id" in (workdir / "argv").read_text()
