"""The bridge in real Node, against a stand-in for the SDK and a shell script for its CLI. Amp itself is not run."""

from dataclasses import replace
from pathlib import Path

import anyio
import pytest

from harness import HarnessError
from harness.sessions.options import AmpSdkOptions
from harness.sessions.session import open_session
from harness.sessions.spec import SessionSpec
from harness.sessions.stored import SessionReference
from tests.support.agents import init, message, say

pytestmark = pytest.mark.anyio

THREAD = "T-0f1e2d3c"
START = say(init(THREAD))
RESULT = {"type": "result", "subtype": "success", "is_error": False, "result": "Done.", "session_id": THREAD}
ANSWER = f"{START}; {say(message('Done.', tokens_in=30, tokens_out=4))}; {say(RESULT)}"


@pytest.fixture
def amp(stub, workdir):
    def spec(turn=ANSWER, **options):
        cli = stub.executable(
            'echo "$*" >> calls',
            "case $2 in",
            f"new) echo https://amp.invalid/threads/{THREAD};;",
            f'markdown) [ "$3" = {THREAD} ];;',
            f"continue) cat > prompt; {turn};;",
            "esac",
        )
        chosen = AmpSdkOptions(Path(__file__).with_name("amp_stand_in"), cli, "local", "low")
        return SessionSpec("amp", "sdk", workdir, amp_sdk=replace(chosen, **options), timeout_seconds=60)

    return spec


@pytest.mark.real
async def test_turns_continue_one_thread_on_this_machine(amp, workdir):
    async with await open_session(amp(visibility="private")) as session:
        results = [await session.run(prompt) for prompt in ("One.", "-Two\N{LINE SEPARATOR}🌱")]
    async with await open_session(replace(amp(), resume=session.reference)) as resumed:
        assert resumed.reference == session.reference

    assert [(each.status, each.text, each.tokens_in, each.tokens_out) for each in results] == 2 * [
        ("completed", "Done.", 30, 4)
    ]
    assert (workdir / "prompt").read_text() == "-Two\N{LINE SEPARATOR}🌱"
    assert (workdir / "calls").read_text().splitlines() == [
        "threads new --visibility private",
        *2 * [f"threads continue {THREAD} --execute --stream-json --mode low --executor local"],
        f"threads markdown {THREAD}",
    ]


@pytest.mark.real
async def test_an_interrupt_ends_the_tree_and_leaves_the_thread(amp, census):
    async with await open_session(amp(f"grep -q Wait prompt && {census.sleeper}; {ANSWER}")) as session:
        turn = session.start_turn("Wait.")
        await anyio.to_thread.run_sync(census.wait_for, 1)
        await session.interrupt()

        assert ((await turn.result).status, census.survivors()) == ("interrupted", [])
        assert (await session.run("Go on.")).text == "Done."


@pytest.mark.real
@pytest.mark.parametrize(
    ("turn", "complaint"),
    [
        (f"{ANSWER}; exit 3", "exited with code 3"),
        (START, "without reporting that it had finished"),
        (f"{START}; {say(RESULT | {'is_error': True, 'error': 'Out of Credits'})}", "Out of Credits"),
        (f"{say(init('T-other'))}; {say(RESULT)}", "T-other"),
    ],
)
async def test_a_turn_that_did_not_end_well_fails(amp, turn, complaint):
    async with await open_session(amp(turn)) as session:
        result = await session.run("Go.")

    assert result.status == "agent-error"
    assert complaint in result.failure.message


@pytest.mark.real
async def test_no_session_opens_on_a_missing_thread_or_another_cli(amp, workdir):
    missing = SessionReference(harness="amp", session_id="T-missing", workdir=workdir)
    with pytest.raises(HarnessError, match="exited with code 1"):
        await open_session(replace(amp(), resume=missing))
    with pytest.raises(HarnessError, match="another CLI"):
        await open_session(replace(amp(), env={"STAND_IN_BUNDLED_CLI": "/bin/true"}))


async def test_refusals(amp, workdir):
    elsewhere = SessionReference(harness="amp", session_id=THREAD, workdir=workdir, endpoint="https://amp.invalid")
    for spec, complaint in [
        (replace(amp(), amp_sdk=None), "amp_sdk: is needed"),
        (replace(amp(), model="gpt-5.4"), "model: set it through"),
        (replace(amp(), resume=elsewhere), "is a thread on https://amp.invalid"),
        (amp(package_root=workdir), "not the folder of the package @ampcode/sdk"),
        (amp(cli_path=workdir / "amp"), "is not a file"),
    ]:
        with pytest.raises(HarnessError, match=complaint):
            await open_session(spec)
