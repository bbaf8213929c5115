"""A session that is resumed in another worktree works there or not at all. `harness verify` proves it for runs."""

from dataclasses import replace

import pytest

from harness import BlockingSession, HarnessError, RunSpec, get_session_capabilities, open_terminal, run
from harness.rehearsal import Say, Shell, allow_shell, rehearse
from tests.sessions.conformance import BACKENDS, staged
from tests.support.git import git, repository
from tests.support.processes import wait_until

pytestmark = [pytest.mark.real, pytest.mark.timeout(400)]

WORK = [Shell("touch made"), Say("Made.")]
QUICK = {("codex", "rpc")}


@pytest.fixture
def other(workdir, tmp_path):
    git(repository(workdir), "worktree", "add", tmp_path / "other")
    return tmp_path / "other"


@pytest.mark.parametrize(
    ("harness", "backend"),
    [pytest.param(*pair, marks=() if pair in QUICK else pytest.mark.exhaustive) for pair in BACKENDS],
)
def test_a_live_session(harness, backend, workdir, other):
    """Its reference is made to name the other worktree, as by a caller who has only the id."""
    with staged(harness, backend, workdir) as rehearsal:
        rehearsal.extend([Say("First."), *WORK])
        with BlockingSession(rehearsal.spec) as session:
            assert session.run("Go.").ok
        reference = replace(session.reference, workdir=other, session_file=None)
        spec = replace(rehearsal.spec, workdir=other, resume=reference)
        if get_session_capabilities(harness, backend).supports("approvals"):
            spec = replace(spec, on_approval=lambda event: "once")
        try:
            with BlockingSession(spec) as session:
                has_worked = session.run("And here?").ok
        except HarnessError:
            has_worked = False

    assert ((workdir / "made").exists(), (other / "made").exists()) == (False, has_worked)


@pytest.mark.parametrize("harness", ["codex", pytest.param("copilot", marks=pytest.mark.exhaustive)])
def test_a_terminal_of_a_cli_that_must_be_told_its_folder(harness, workdir, other):
    spec = allow_shell(RunSpec(harness, "Go.", workdir, timeout_seconds=150))
    with rehearse(spec, [Say("First."), *WORK]) as rehearsal:
        session_id = run(rehearsal.spec).session_id
        with open_terminal(replace(rehearsal.spec, workdir=other, resume=session_id)):
            wait_until(lambda: (workdir / "made").exists() or (other / "made").exists(), seconds=90)
    assert not (workdir / "made").exists()
