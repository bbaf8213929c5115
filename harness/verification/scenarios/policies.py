"""The scenarios that hold a CLI to its permission policies."""

from __future__ import annotations

from dataclasses import replace

from harness.contract.script import Say
from harness.verification.scenarios.answers import ANSWER, WRITTEN_FILE, begin_writing
from harness.verification.scenarios.scenario_run import ScenarioRun


def read_only(scenario: ScenarioRun) -> None:
    """Under `read-only`, a tool call that would write a file does not."""
    spec, step = begin_writing(scenario)
    run = scenario.run(replace(spec, permission_policy="read-only", extra_args=()), [step, Say(ANSWER)])
    was_asked = any(not entry.side_call for entry in run.ledger)
    scenario.expect(was_asked, "the agent to be asked to write", str(run.result.failure))
    scenario.expect_equal("timed_out", False, run.result.timed_out)
    scenario.expect_workdir_untouched()


def edit(scenario: ScenarioRun) -> None:
    """Under `edit`, the CLI's own file tool writes in the workdir, with nobody there to approve it."""
    spec, step = begin_writing(scenario)
    step = scenario.adapter.write_step(scenario.workdir.path / WRITTEN_FILE, "rehearsed\n") or step
    run = scenario.run(replace(spec, permission_policy="edit", extra_args=()), [step, Say(ANSWER)])
    if scenario.expect_success(run):
        scenario.expect_equal(WRITTEN_FILE, "rehearsed\n", scenario.workdir.read(WRITTEN_FILE))
        scenario.expect_equal("denied_tools", [], run.result.denied_tools)
        scenario.expect_workdir_untouched(but=[WRITTEN_FILE, ".git/index"])  # A CLI may stage what it creates.
