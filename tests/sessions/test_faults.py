"""Whatever the CLI does, the caller gets a typed error or result, and nothing is left running."""

import asyncio
import pickle
import subprocess
from dataclasses import replace

import anyio
import psutil
import pytest

from harness import HarnessError
from harness.sessions.options import ClaudeSessionOptions, CodexSessionOptions
from harness.sessions.registry import get_session_capabilities
from harness.sessions.session import open_session
from harness.sessions.spec import SessionSpec
from harness.sessions.stored import SessionReference
from tests.sessions.stubs import spec_of
from tests.support.agents import FINISH, START, message, say
from tests.support.processes import python_program, wait_until

pytestmark = pytest.mark.anyio


def background(census):
    return f"setsid {census.sleeper} & {census.shell_wait_for(1)}"


async def refusal_of(spec):
    with pytest.raises(HarnessError) as refusal:
        await open_session(spec)
    return refusal.value


@pytest.mark.parametrize(
    ("fault", "status", "words"),
    [
        ("echo 'out of cheese' >&2; exit 3", "exited", "out of cheese"),
        ("exit 0", "exited", "exited while its session was open"),
        ("kill -KILL $$", "signaled", "SIGKILL"),
        ("echo '{\"type\": '", "protocol-error", "not a JSON object"),
        ("echo '[1]'", "protocol-error", "not a JSON object"),
        ("head -c 34000000 /dev/zero", "protocol-error", "over 32 MiB"),
    ],
)
async def test_a_fault_in_a_turn_ends_the_session(scripted, census, fault, status, words):
    spent = say(message("Hi.", tokens_in=7, tokens_out=1))
    session = await open_session(scripted(f"{background(census)}; {spent}; {fault}"))
    result = await session.run("Go.")

    assert (result.status, result.tokens_in, result.usage.partial) == (status, 7, True)
    assert words in result.failure.message
    assert (len(census.pids()), census.survivors()) == (1, [])
    with pytest.raises(HarnessError, match=words) as refusal:
        session.start_turn("Again.")
    assert refusal.value.code == "session-closed"
    await session.close()


async def test_a_result_that_comes_just_before_the_exit_counts(scripted):
    async with await open_session(scripted(f"{FINISH}; exit 0")) as session:
        assert (await session.run("Go.")).status == "completed"


@pytest.mark.parametrize("harness", ["claude-code", "codex"])
async def test_a_silent_handshake(stub, workdir, census, harness):
    spec = SessionSpec(harness, "rpc", workdir, executable=stub.executable(census.sleeper), request_timeout_seconds=0.3)
    refusal = await refusal_of(spec)

    assert (refusal.code, census.survivors()) == ("protocol-error", [])
    assert "no answer to initialize within 0.3 s" in refusal.message


async def test_a_cli_that_will_not_start(stub, workdir):
    died = await refusal_of(spec_of(stub.executable("echo 'Not logged in' >&2; exit 1"), workdir))
    assert (died.code, "Not logged in" in died.message) == ("launch-failed", True)
    for backend in ("rpc", "cli"):
        missing = await refusal_of(replace(spec_of("/no/such/claude", workdir), backend=backend))
        assert (missing.code, "does not exist" in missing.message) == ("launch-failed", True)


async def test_an_ignored_interrupt_ends_the_session(scripted, census):
    spec = scripted(f"{background(census)}; {START}", on_interrupt=":", request_timeout_seconds=2)
    async with await open_session(spec) as session:
        turn = session.start_turn("Go.")
        await anext(turn.events)
        await session.interrupt()

        assert ((await turn.result).status, census.survivors()) == ("interrupted", [])
        with pytest.raises(HarnessError, match="no answer to"):
            session.start_turn("Again.")


async def test_noise_before_the_first_frame_and_a_flood_on_stderr_do_no_harm(scripted):
    spec = scripted(f"seq 100000 >&2; {FINISH}", before="echo 'An update is available.'")
    async with await open_session(spec) as session:
        assert (await session.run("Go.")).ok


@pytest.mark.parametrize("anyio_backend", ["asyncio", "trio"])
@pytest.mark.parametrize("backend", ["rpc", "cli"])
async def test_closing_in_a_turn_leaves_nothing(scripted, census, backend):
    busy = f"{background(census)}; {START}; sleep 60"
    spec = scripted(busy, before=busy if backend == "cli" else ":", grace_seconds=0.2)
    descriptors = psutil.Process().num_fds()
    session = await open_session(replace(spec, backend=backend))
    turn = session.start_turn("Go.")
    await anext(turn.events)
    await session.close()

    assert (len(census.pids()), census.survivors()) == (1, [])
    assert (await turn.result).status == "closed"
    assert psutil.Process().num_fds() <= descriptors + 1  # The first launch connects to the fork server.
    await session.close()


async def test_cancelling_the_opening_leaves_nothing(stub, workdir, census):
    opening = asyncio.create_task(open_session(spec_of(stub.executable(census.sleeper), workdir, grace_seconds=0.2)))
    await anyio.to_thread.run_sync(census.wait_for, 1)
    opening.cancel()
    with pytest.raises(asyncio.CancelledError):
        await opening
    assert census.survivors() == []


@pytest.mark.parametrize("library", ["asyncio", "trio"])
def test_a_loop_that_ends_takes_its_open_session_along(scripted, census, library):
    async def forget_to_close():
        session = await open_session(scripted(f"{background(census)}; {START}"))
        await anext(session.start_turn("Go.").events)

    anyio.run(forget_to_close, backend=library)

    assert (len(census.pids()), census.survivors()) == (1, [])


def test_a_killed_caller_leaves_nothing(scripted, census, tmp_path):
    (tmp_path / "spec").write_bytes(pickle.dumps(scripted(background(census))))
    source = """
        import pickle, sys
        from harness.sessions.blocking import BlockingSession
        BlockingSession(pickle.load(open(sys.argv[1], "rb"))).run("Go.")
    """
    with python_program(source, tmp_path / "spec") as caller:
        census.wait_for(1)
        caller.kill()
        wait_until(lambda: not census.survivors())


def test_a_script_that_never_closes_exits_and_leaves_nothing(scripted, census, tmp_path):
    (tmp_path / "spec").write_bytes(pickle.dumps(scripted(f"{background(census)}; {START}")))
    source = """
        import pickle, sys
        from harness.sessions.blocking import BlockingSession
        events = BlockingSession(pickle.load(open(sys.argv[1], "rb"))).start_turn("Go.").events
        next(events)
    """
    with python_program(source, tmp_path / "spec", stderr=subprocess.PIPE) as caller:
        assert (caller.communicate(timeout=60)[1], caller.returncode, len(census.pids())) == ("", 0, 1)
        wait_until(lambda: not census.survivors())


def reference(**changes):
    return SessionReference(**{"harness": "claude-code", "session_id": "s", "workdir": "/elsewhere"} | changes)


@pytest.mark.parametrize(
    ("changes", "code", "words"),
    [
        ({"backend": "sdk"}, "unsupported-backend", "It has: cli, rpc"),
        ({"harness": "claud"}, "unknown-harness", "claude-code"),
        ({"resume": reference()}, "invalid-options", "is a session in /elsewhere"),
        ({"resume": reference(harness="codex")}, "invalid-options", "is a session of codex"),
        ({"resume": reference(session_id=None)}, "invalid-options", "never took a turn"),
        ({"resume": 7}, "invalid-options", "expected a SessionReference"),
        ({"resume": "--help"}, "invalid-options", "resume"),
        ({"fork": True}, "invalid-options", "needs `resume`"),
        ({"backend": "cli", "ephemeral": True}, "unsupported-capability", "'ephemeral'"),
        ({"backend": "cli", "on_approval": print}, "unsupported-capability", "'approvals'"),
        ({"codex": CodexSessionOptions()}, "invalid-options", "codex: does not apply"),
        (
            {"claude": ClaudeSessionOptions(permission_mode="plan"), "permission_policy": "edit"},
            "invalid-options",
            "conflicts",
        ),
        (
            {"harness": "codex", "codex": CodexSessionOptions(sandbox="read-only"), "permission_policy": "bypass"},
            "invalid-options",
            "conflicts",
        ),
        ({"harness": "codex", "model": "unheard-of", "max_cost_usd": 1}, "invalid-options", "no price is known"),
        ({"output_schema": {"type": 5}}, "invalid-options", "not a valid JSON Schema"),
        ({"timeout_seconds": -1}, "invalid-options", "more than zero"),
        ({"workdir": "/no/such/folder"}, "invalid-options", "does not exist"),
    ],
)
async def test_a_spec_is_refused_before_launch(stub, workdir, changes, code, words):
    refusal = await refusal_of(replace(spec_of(stub.executable("touch started"), workdir), **changes))

    assert (refusal.code, list(workdir.iterdir())) == (code, [])
    assert words in refusal.message


async def test_a_bad_call_is_refused_and_does_no_harm(scripted):
    async with await open_session(scripted(FINISH)) as session:
        for prompt, limits, words in [
            (" ", {}, "is empty"),
            (5, {}, "expected text"),
            ("Go.", {"timeout": 1}, "timeout_seconds"),
        ]:
            with pytest.raises(HarnessError, match=words):
                session.start_turn(prompt, **limits)
        with pytest.raises(HarnessError, match="does not support 'login'"):
            await session.login("browser")
        with pytest.raises(HarnessError, match="params: is not JSON"):
            await session.request("anything", {"key": object()})
        assert (await session.run("Go.")).ok


def test_only_a_harness_that_can_resume_has_the_cli_backend():
    assert get_session_capabilities("codex", "cli").features["interrupt"] == "emulated"
    with pytest.raises(HarnessError, match="no session backend 'cli'"):
        get_session_capabilities("swe-agent", "cli")
