"""What is particular to Claude Code's sessions, on the real binary."""

from dataclasses import replace
from pathlib import Path

import anyio
import pytest

from harness import HarnessError
from harness.rehearsal import CallTool, HttpError, Say, Shell, Stall
from harness.sessions.options import ClaudeHook, ClaudeSessionOptions
from harness.sessions.session import open_session
from tests.sessions.conformance import ObservedTurn, staged
from tests.support.processes import wait_until

pytestmark = [pytest.mark.real, pytest.mark.anyio, pytest.mark.timeout(300)]

OPTIONS = [{"label": "Red", "description": "Warm."}, {"label": "Blue", "description": "Cool."}]
QUESTIONS = [{"question": "Which colour?", "header": "Colour", "multiSelect": False, "options": OPTIONS}]
ERRAND = {
    "description": "Look",
    "prompt": "Look around.",
    "subagent_type": "general-purpose",
    "run_in_background": False,
}


async def test_questions_subagents_hooks_and_failures(workdir):
    def guard(hook_input):
        if "crash" in hook_input["tool_input"]["command"]:
            raise ValueError("no")
        if "guarded" in hook_input["tool_input"]["command"]:
            return {"hookSpecificOutput": {"hookEventName": "PreToolUse", "permissionDecision": "deny"}}
        return None

    options = ClaudeSessionOptions(
        permission_mode="default",
        allowed_tools=["Bash"],
        disallowed_tools=["WebFetch"],
        hooks=[ClaudeHook("PreToolUse", guard, matcher="Bash")],
    )
    fields = {"claude": options, "ephemeral": True, "instructions": "Mind the gap."}
    with staged("claude-code", "rpc", workdir, **fields) as rehearsal:
        async with await open_session(rehearsal.spec) as session:
            observed = ObservedTurn(
                rehearsal, session, [CallTool("AskUserQuestion", {"questions": QUESTIONS}), Say("Noted.")]
            )
            (await observed.run("Ask me.", {"Which colour?": "Ultramarine"})).check_completed("Noted.")
            assert "Ultramarine" in observed.sent
            assert "Mind the gap." in observed.sent
            assert "WebFetch" not in rehearsal.model.requests[-1].tools

            observed = ObservedTurn(
                rehearsal, session, [CallTool("Agent", ERRAND), Shell("touch free"), Say("Seen."), Say("Over.")]
            )
            (await observed.run("Delegate.")).check_completed("Over.")
            assert [call.tool for call in observed.of_kind("tool_call") if call.subagent] == ["Bash"]

            observed = ObservedTurn(rehearsal, session, [Shell("touch guarded"), Say("Fine.")])
            (await observed.run("Try.")).check_completed("Fine.")
            assert (
                await ObservedTurn(rehearsal, session, [Shell("touch crash")]).run("Try.")
            ).result.failure.kind == "callback"
            assert sorted(file.name for file in workdir.iterdir()) == [".git", "free"]

            refused = (await ObservedTurn(rehearsal, session, [HttpError(400)]).run("Fail.")).result
            assert (refused.status, refused.failure.kind) == ("agent-error", "provider")
            assert "totalTokens" in await session.request("get_context_usage")
            assert await session.list_sessions() == []
            with pytest.raises(HarnessError, match="'fork' needs a stored session"):
                await session.fork()

        misspelt = ClaudeSessionOptions(hooks=[ClaudeHook("PreTooluse", guard)])
        with pytest.raises(HarnessError, match="no event 'PreTooluse'"):
            await open_session(replace(rehearsal.spec, claude=misspelt))
        with pytest.raises(HarnessError, match="No conversation found"):
            await open_session(replace(rehearsal.spec, resume=session.reference, ephemeral=False))


async def test_history_and_compaction_in_a_folder_with_an_odd_name(workdir):
    with staged("claude-code", "rpc", workdir / "naïve 🌱") as rehearsal:
        async with await open_session(rehearsal.spec) as session:
            assert await session.history() == []
            (await ObservedTurn(rehearsal, session, [Say("Hello.")]).run("Hi.")).check_completed("Hello.")
            assert [stored.reference for stored in await session.list_sessions()] == [session.reference]

            rehearsal.extend([HttpError(400, "No room.")])
            failed = await session.compact()
            assert (failed.status, "No room." in failed.failure.message) == ("agent-error", True)
            assert [message.text for message in await session.history()] == ["Hi.", "Hello."]


async def test_work_in_the_background(workdir, census):
    options = ClaudeSessionOptions(permission_mode="default", allowed_tools=["Bash"])
    with staged("claude-code", "rpc", workdir, claude=options, request_timeout_seconds=60) as rehearsal:
        async with await open_session(rehearsal.spec) as session:
            server = CallTool("Bash", {"command": census.sleeper, "run_in_background": True})
            (await ObservedTurn(rehearsal, session, [server, Say("Serving.")]).run("Serve.")).check_completed(
                "Serving."
            )
            rehearsal.extend([Stall(1), Shell("touch unasked")])
            (await anyio.to_thread.run_sync(wait_until, census.survivors))[0].kill()
            await anyio.sleep(2)
            assert not (workdir / "unasked").exists()
            assert (
                await ObservedTurn(rehearsal, session, [Say("Still here.")]).run("Well?")
            ).result.text == "Still here."

            errand = CallTool("Agent", ERRAND | {"run_in_background": True})
            rehearsal.extend([errand, Say("One of us is done."), Stall(60)])
            asked, turn = len(rehearsal.model.requests), session.start_turn("Delegate.")
            await anyio.to_thread.run_sync(wait_until, lambda: len(rehearsal.model.requests) == asked + 3)
            await anyio.sleep(0.5)
            await session.interrupt()
            assert (await turn.result).status == "interrupted"
            assert Path(session.reference.session_file).is_file()
            (await ObservedTurn(rehearsal, session, [Say("Free again.")]).run("And now?")).check_completed(
                "Free again."
            )


async def test_a_resumed_session_answers_its_own_prompt_after_a_command_was_left_running(workdir, census):
    options = ClaudeSessionOptions(permission_mode="default", allowed_tools=["Bash"])
    with staged("claude-code", "rpc", workdir, claude=options) as rehearsal:
        async with await open_session(rehearsal.spec) as session:
            server = CallTool("Bash", {"command": census.sleeper, "run_in_background": True})
            await ObservedTurn(rehearsal, session, [server, Say("Serving.")]).run("Serve.")

        async with await open_session(replace(rehearsal.spec, resume=session.reference.session_id)) as session:
            for answer in ("One.", "Two."):
                (await ObservedTurn(rehearsal, session, [Say(answer)]).run("Count.")).check_completed(answer)
