"""Resuming by a bare id, which says nothing of the folder that the session was in."""

import subprocess
from contextlib import suppress
from dataclasses import replace

import pytest

from harness import HarnessError, open_session
from harness.rehearsal import Say, Shell
from tests.sessions.conformance import PATIENCE_SECONDS, QUICK, ObservedTurn, exhaustive_but, staged

pytestmark = [pytest.mark.real, pytest.mark.anyio, pytest.mark.timeout(3 * PATIENCE_SECONDS)]


@pytest.mark.parametrize(("harness", "backend"), exhaustive_but(QUICK))
async def test_in_another_workdir_it_works_there_or_is_refused(harness, backend, workdir, tmp_path):
    first, second = workdir, tmp_path / "linked"
    with staged(harness, backend, first) as rehearsal:
        commit = ["-c", "user.name=Test", "-c", "user.email=test@example.com", "commit", "--allow-empty", "-mFirst"]
        for command in (commit, ["worktree", "add", second]):
            subprocess.run(["git", "-C", first, *command], check=True, capture_output=True)
        async with await open_session(rehearsal.spec) as session:
            await ObservedTurn(rehearsal, session, [Say("Noted.")]).run("Remember heliotrope.")

        moved = replace(rehearsal.spec, workdir=second, resume=session.reference.session_id, timeout_seconds=60)
        asked, observed = len(rehearsal.model.requests), None
        with suppress(HarnessError):
            async with await open_session(moved) as session:
                observed = await ObservedTurn(rehearsal, session, [Shell("touch made"), Say("Made.")]).run(
                    "Go.", "once"
                )

    assert not (first / "made").exists()
    if observed and observed.result.ok:
        assert ((second / "made").exists(), "heliotrope" in observed.sent) == (True, True)
    else:
        assert len(rehearsal.model.requests) == asked
