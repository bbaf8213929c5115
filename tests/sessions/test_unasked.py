"""A caller who counts on being asked is asked, or is told that they will not be."""

import pytest

from harness import BlockingSession, SessionSpec
from harness.rehearsal import Say, Shell
from tests.sessions.test_command import opened
from tests.support.agents import FINISH
from tests.support.cli import finish

TOUCH = [Shell("touch made"), Say("Done.")]


def first_event_and_result(spec):
    with BlockingSession(spec) as session:
        turn = session.start_turn("Go.")
        return next(turn.events), turn.result


def test_a_backend_that_cannot_ask_says_so_in_each_turn(stub, workdir):
    spec = SessionSpec("claude-code", "cli", workdir, executable=stub.executable(FINISH), approval_timeout_seconds=5)
    with BlockingSession(spec) as session:
        for _ in range(2):
            turn = session.start_turn("Go.")
            event = next(turn.events)

            assert (event.kind, turn.result.warnings) == ("warning", [event.text])
            assert "despite approval_timeout_seconds: the cli backend of claude-code cannot ask" in event.text


def test_bypass_outranks_a_callback_and_says_so(scripted):
    event, _ = first_event_and_result(scripted(FINISH, permission_policy="bypass", on_approval=lambda _: "reject"))

    assert "despite on_approval: permission_policy is 'bypass'" in event.text


@pytest.mark.real
def test_pi_asks_a_caller_who_has_set_only_a_timeout(workdir):
    _, result = first_event_and_result(SessionSpec("pi", "rpc", workdir, rehearse=TOUCH, approval_timeout_seconds=0.1))

    assert (result.denied_tools, result.warnings, (workdir / "made").exists()) == (["bash"], [], False)


@pytest.mark.real
def test_pi_says_that_it_does_not_ask_anyone_else(workdir):
    """The JSON service's own default for the timeout is no wish to be asked."""
    with opened(workdir, harness="pi", rehearse=[{"shell": "touch made"}]) as client:
        client.send(1, "start_turn", prompt="Go.")
        event = client.until(lambda message: "event" in message)["event"]
        client.result_of(1)
        finish(client.process)

    assert (event["kind"], (workdir / "made").exists()) == ("warning", True)
    assert event["text"].startswith("every tool runs unasked")
