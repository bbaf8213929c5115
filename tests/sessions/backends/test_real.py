"""What the conformance suite does not reach, on the real CLIs."""

import re
import subprocess
from dataclasses import replace

import pytest

from harness import HarnessError
from harness.process.folders import installed_programs
from harness.rehearsal import Say
from harness.sessions.options import OpenCodeOptions
from harness.sessions.result import Message
from harness.sessions.session import open_session
from harness.sessions.spec import SessionSpec
from tests.sessions.backends.particulars import QUESTION_STEPS
from tests.sessions.conformance import PATIENCE_SECONDS, ObservedTurn, staged

pytestmark = [pytest.mark.real, pytest.mark.anyio, pytest.mark.timeout(3 * PATIENCE_SECONDS)]

INSTRUCTIONS = "Always mention zebrafish."


async def test_pi_puts_an_extensions_question_and_stores_nothing_if_ephemeral(workdir, tmp_path):
    extension = tmp_path / "curious.js"
    extension.write_text(
        'export default (pi) => pi.on("before_agent_start", async (event, { ui }) => '
        '({ systemPrompt: `${event.systemPrompt} They chose ${await ui.select("Which colour?", ["Red", "Teal"])}.` }))'
    )
    with staged("pi", "rpc", workdir, ephemeral=True, extra_args=("--extension", str(extension))) as rehearsal:
        async with await open_session(rehearsal.spec) as session:
            observed = await ObservedTurn(rehearsal, session, [Say("Noted.")]).run("Hello.", {"0": "Teal"})

            assert "They chose Teal." in observed.sent
            assert await session.history() == [Message("user", "Hello."), Message("assistant", "Noted.")]
        assert not list(rehearsal.home.rglob("*.jsonl"))


async def test_opencode_on_the_callers_server(workdir, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", "http://proxy.invalid")
    with staged("opencode", "rpc", workdir) as rehearsal:
        env = {**rehearsal.spec.env, "OPENCODE_SERVER_PASSWORD": "open sesame"}
        argv = ["timeout", str(3 * PATIENCE_SECONDS), installed_programs() / "opencode", "serve", "--port=0"]
        with subprocess.Popen(argv, env=env, cwd=rehearsal.home, stdout=subprocess.PIPE, text=True) as server:
            try:
                endpoint = re.search(r"http://\S+", server.stdout.readline())[0]
                spec = SessionSpec(
                    "opencode",
                    "rpc",
                    workdir,
                    model=rehearsal.spec.model,
                    instructions=INSTRUCTIONS,
                    opencode=OpenCodeOptions(endpoint, "basic", password="open sesame"),
                    request_timeout_seconds=PATIENCE_SECONDS,
                )
                await uses_a_shared_server(rehearsal, spec)
                assert server.poll() is None
            finally:
                server.terminate()


async def uses_a_shared_server(rehearsal, spec):
    with pytest.raises(HarnessError, match="another username or password"):
        await open_session(replace(spec, opencode=replace(spec.opencode, password="a guess")))
    async with await open_session(replace(spec, ephemeral=True)) as session:
        script = [QUESTION_STEPS["opencode", "rpc"], Say("Noted.")]
        observed = await ObservedTurn(rehearsal, session, script).run("Ask me.", {"0": "Teal"})
        observed.check_completed("Noted.")
        assert INSTRUCTIONS in observed.sent and "Teal" in observed.of_kind("tool_result")[0].text
    async with await open_session(replace(spec, model="anthropic/no-such-model")) as session:
        assert [stored.reference for stored in await session.list_sessions()] == [session.reference]
        assert session.reference.endpoint == spec.opencode.endpoint
        assert "no-such-model" in (await session.run("Hello.")).failure.message
