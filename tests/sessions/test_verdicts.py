"""A turn is judged as a run is: the same cause gives the same kind of failure, on every real backend."""

import json
import signal
import time

import anyio
import psutil
import pytest

from harness import Agent, CodexSessionOptions, McpServer, open_session
from harness.rehearsal import HttpError, Say, Shell, Stall
from tests.sessions.conformance import PATIENCE_SECONDS, QUICK, ObservedTurn, exhaustive_but, staged
from tests.support.agents import START
from tests.support.processes import wait_until

pytestmark = [pytest.mark.anyio, pytest.mark.timeout(3 * PATIENCE_SECONDS)]

THREE_DAYS = 3 * 86400
SECONDS_TO_RETRY = 4
TOO_LONG = "prompt is too long: 210000 tokens > 200000 maximum"
STOP = """echo '{"continue": false, "stopReason": "Enough."}'"""
BLOCK = "echo Enough. >&2; exit 2"
PATCH = Shell("apply_patch <<'EOF'\n*** Begin Patch\n*** Add File: made\n+x\n*** End Patch\nEOF")


def hooks(event, command):
    return json.dumps({"hooks": {event: [{"hooks": [{"type": "command", "command": command}]}]}})


async def one_turn(rehearsal, *script, **limits):
    async with await open_session(rehearsal.spec) as session:
        return await ObservedTurn(rehearsal, session, script).run("Go.", "once", **limits)


@pytest.mark.parametrize("victim", ["agent", "keeper"])
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL], ids=lambda number: number.name)
async def test_a_kill_from_outside_is_no_verdict_on_the_agent(scripted, workdir, victim, number):
    """This agent exits 0 at SIGTERM, as a server may."""
    async with await open_session(scripted(START, before="echo $$ > pid; trap 'exit 0' TERM")) as session:
        turn = session.start_turn("Go.")
        await anext(turn.events)
        agent = psutil.Process(int((workdir / "pid").read_text()))
        (agent if victim == "agent" else agent.parent()).send_signal(number)
        result = await turn.result

    if victim == "keeper":
        assert (result.ok, "keeper" in result.interruption or number.name in result.interruption) == (False, True)
    else:
        assert (result.failure.kind, result.failure.retryable) == ("incomplete", True)


@pytest.mark.real
@pytest.mark.parametrize(("harness", "backend"), QUICK)
async def test_nor_is_a_sigterm_that_a_real_cli_handles(harness, backend, workdir):
    with staged(harness, backend, workdir) as rehearsal:
        async with await open_session(rehearsal.spec) as session:
            rehearsal.extend([Stall(PATIENCE_SECONDS)])
            turn = session.start_turn("Go.")
            await anyio.to_thread.run_sync(wait_until, lambda: any(r.tools for r in rehearsal.model.requests), 100)
            ours = psutil.Process().children(recursive=True)
            next(each for each in ours if each.as_dict(["cwd"])["cwd"] == str(workdir)).terminate()
            failure = (await turn.result).failure

    assert (failure.kind, failure.retryable) == ("incomplete", True)


@pytest.mark.real
@pytest.mark.parametrize(("harness", "backend"), exhaustive_but(QUICK))
async def test_a_full_context_is_a_limit(harness, backend, workdir):
    with staged(harness, backend, workdir) as rehearsal:
        observed = await one_turn(rehearsal, HttpError(400, TOO_LONG, code="context_length_exceeded"))

    assert (observed.result.failure.kind, observed.result.failure.retryable) == ("limit", False)


@pytest.mark.real
@pytest.mark.parametrize(("harness", "backend"), QUICK)
async def test_a_turn_that_times_out_in_an_outage_is_the_providers_failure(harness, backend, workdir):
    with staged(harness, backend, workdir) as rehearsal:
        async with await open_session(rehearsal.spec) as session:
            rehearsal.model.close()
            observed = await ObservedTurn(rehearsal, session, []).run("Go.", timeout_seconds=SECONDS_TO_RETRY)

    assert (observed.result.failure.kind, observed.result.failure.retryable) == ("provider", True)
    assert "provider" in [event.failure.kind for event in observed.of_kind("warning") if event.failure]


@pytest.mark.real
async def test_codex_names_an_accounts_errors(workdir):
    reset = {"resets_at": int(time.time()) + THREE_DAYS}
    with staged("codex", "rpc", workdir) as rehearsal:
        async with await open_session(rehearsal.spec) as session:
            for error, expected in [
                (HttpError(429, code="project_spend_limit_exceeded"), ("rate-limit", False)),
                (HttpError(429, code="flex_unavailable"), ("provider", True)),
                (HttpError(400, code="model_not_found"), ("provider", False)),
                (HttpError(429, code="usage_limit_reached", details=reset), ("rate-limit", False)),
            ]:
                failure = (await ObservedTurn(rehearsal, session, [error]).run("Go.")).result.failure
                assert (failure.kind, failure.retryable) == expected, error

    assert failure.retry_after_seconds == pytest.approx(THREE_DAYS, abs=120)


@pytest.mark.real
@pytest.mark.parametrize(
    ("harness", "event", "command"),
    [
        ("claude-code", "PostToolUse", STOP),
        ("claude-code", "UserPromptSubmit", BLOCK),
        ("codex", "UserPromptSubmit", BLOCK),
    ],
    ids=["claude-code stops", "claude-code blocks", "codex blocks"],
)
async def test_a_hook_that_stops_a_turn_fails_it(workdir, harness, event, command):
    trust = {"codex": CodexSessionOptions(raw={"config": {"bypass_hook_trust": True}})} if harness == "codex" else {}
    with staged(harness, "rpc", workdir, **trust) as rehearsal:
        file = rehearsal.home / (".codex/hooks.json" if trust else ".claude/settings.json")
        file.parent.mkdir(exist_ok=True)
        file.write_text(hooks(event, command))
        result = (await one_turn(rehearsal, Shell("ls"), Say("Done."))).result

    assert (result.failure.kind, result.text) == ("permission", None)


@pytest.mark.real
async def test_what_codexs_sandbox_blocks_is_listed(workdir):
    with staged("codex", "rpc", workdir, codex=None, permission_policy="read-only") as rehearsal:
        result = (await one_turn(rehearsal, Shell("touch made"), PATCH, Say("Done."))).result

    assert (result.ok, set(result.denied_tools)) == (True, {"command_execution", "file_change"})


@pytest.mark.real
@pytest.mark.parametrize(("harness", "backend"), QUICK)
async def test_an_mcp_server_that_cannot_start_is_a_warning(harness, backend, workdir):
    agent = Agent("Work.", mcp_servers={"broken": McpServer(command="/no/such/program")})
    with staged(harness, backend, workdir, agent=agent, trust_agent=True) as rehearsal:
        async with await open_session(rehearsal.spec) as session:
            await anyio.sleep(1)  # So that it fails before any turn.
            result = (await ObservedTurn(rehearsal, session, [Say("Done.")]).run("Go.")).result

    (warning,) = [warning for warning in result.warnings if "MCP" in warning]
    assert warning.startswith("the MCP server 'broken' could not start")


@pytest.mark.real
async def test_codexs_fast_tier_is_priced(workdir):
    async def cost_with(model, *extra_args):
        with staged("codex", "rpc", workdir, model=model, extra_args=extra_args) as rehearsal:
            return (await one_turn(rehearsal, Say("Done."))).result.cost_usd

    for model, factor in (("gpt-6.3-astra", 2), ("gpt-5.4", 1)):  # The second has no such tier, so none is sent.
        assert await cost_with(model, "-c", 'service_tier="fast"') == pytest.approx(await cost_with(model) * factor)
