"""The scenarios in which an agent gets to its answer."""

from __future__ import annotations

import json
from dataclasses import replace

from harness.contract.errors import HarnessError
from harness.contract.script import CallTool, Say, Shell, Step
from harness.contract.spec import RunSpec
from harness.rehearsal import Rehearsal, rehearse
from harness.verification.scenarios.scenario_run import ScenarioRun, WithoutShell

ANSWER = "All is in order."
INSTRUCTIONS = "The instruction for this run is to be brief."
WRITTEN_FILE = "made.txt"
WRITE = Shell(f"echo rehearsed > {WRITTEN_FILE}")
DATA = {"verdict": "sound", "count": 3}
SCHEMA = {
    "type": "object",
    "properties": {"verdict": {"type": "string"}, "count": {"type": "integer"}},
    "required": ["verdict", "count"],
    "additionalProperties": False,
}
_LARGE_BYTES = 300_000


def begin_writing(scenario: ScenarioRun) -> tuple[RunSpec, Step]:
    """A spec, and the step that makes `WRITTEN_FILE` hold "rehearsed": by the shell if there is one, else a patch."""
    if isinstance(scenario.adapter, WithoutShell):
        return scenario.begin({WRITTEN_FILE: "blank\n"}), scenario.adapter.patch_step(
            WRITTEN_FILE, "blank", "rehearsed"
        )
    return scenario.begin(), WRITE


def write(scenario: ScenarioRun) -> None:
    """A tool call writes a file. The prompt starts with `-`, and there are instructions."""
    spec, step = begin_writing(scenario)
    spec = replace(spec, instructions=INSTRUCTIONS)
    run = scenario.run(
        scenario.unless_refused(spec, prompt="--help is only how this prompt starts."), [step, Say(ANSWER)]
    )
    if not scenario.expect_success(run):
        return
    scenario.expect_equal(WRITTEN_FILE, "rehearsed\n", scenario.workdir.read(WRITTEN_FILE))
    scenario.expect_input_sent(run)
    scenario.expect_workdir_untouched(but=[WRITTEN_FILE])
    if scenario.calls_tools:
        scenario.expect_tool_events(run, WRITE.command if scenario.has_shell else WRITTEN_FILE)
        scenario.expect_answer(run, ANSWER)


def large_prompt(scenario: ScenarioRun) -> None:
    """A prompt of 300 KB that starts with `!`, in a folder that is no repository."""
    spec = scenario.unless_refused(scenario.begin(repository=False), prompt="!echo is only how this prompt starts.")
    large = f"{spec.prompt}\n{_large_text('prompt')}"
    if scenario.capabilities.supports("large_prompt"):
        spec = replace(spec, prompt=large)
    run = scenario.run(scenario.unless_refused(spec, prompt=large), [Say(ANSWER)])
    if scenario.expect_success(run):
        scenario.expect_input_sent(run)
        scenario.expect_answer(run, ANSWER)
        scenario.expect_workdir_untouched()


def schema(scenario: ScenarioRun) -> None:
    """An answer that fits `output_schema`. The prompt starts with `/init`, and the instructions are 300 KB."""
    spec = replace(scenario.begin(), output_schema=SCHEMA)
    spec = scenario.unless_refused(spec, prompt="/init is only how this prompt starts.")
    spec = scenario.unless_refused(spec, instructions=_large_text("instructions"))
    uses_tool = scenario.calls_tools
    run = scenario.run(
        spec, [*([scenario.harmless_step("echo looking")] if uses_tool else []), *_structured_answer(scenario)]
    )
    if not scenario.expect_success(run):
        if scenario.capabilities.features["output_schema"] == "native" and scenario.adapter.schema_tool is None:
            scenario.problems.append("if the CLI takes its answer by a tool, the adapter must name it in `schema_tool`")
        return
    scenario.expect_equal("data", DATA, run.result.data)
    scenario.expect_input_sent(run)
    scenario.expect_workdir_untouched()
    if uses_tool:
        scenario.expect_tool_events(run, "echo looking")


def resume(scenario: ScenarioRun) -> None:
    """A second run has the first one's history and none of its usage, and keeps to its workdir. An unknown id fails."""
    with rehearse(scenario.begin(), [Say(ANSWER)]) as rehearsal:
        first = scenario.run_in(rehearsal)
        session_id = first.result.session_id or ""
        if not (
            scenario.expect_success(first) and scenario.expect(session_id, "a session_id", first.result.session_id)
        ):
            return
        rehearsal.extend([Say("It still is.")])
        second = scenario.run_in(rehearsal, prompt="And now?", resume=session_id)
        if scenario.expect_success(second):
            scenario.expect_answer(second, "It still is.")
            scenario.expect_sent(second, "the first run's prompt", first.spec.prompt)
            scenario.expect_sent(second, "the first run's answer", ANSWER)
        failure = scenario.run_in(rehearsal, resume=_unknown_id_like(session_id)).result.failure
        scenario.expect(
            failure and failure.kind != "timeout", "an unknown session id to fail", failure and str(failure)
        )
        _resume_in_another_worktree(scenario, rehearsal, session_id)
    scenario.expect_workdir_untouched()


def _resume_in_another_worktree(scenario: ScenarioRun, rehearsal: Rehearsal, session_id: str) -> None:
    """It works there, or fails before the model is asked. Some CLIs would go back to the session's first folder."""
    other = scenario.workdir.add_worktree("other")
    rehearsal.extend([WRITE, Say("It is here too.")])
    try:
        run = scenario.run_in(rehearsal, prompt="And here?", resume=session_id, workdir=other.path)
    except HarnessError as refusal:
        if not refusal.message.startswith("resume"):
            raise
        scenario.refusals.append(refusal.message)
        return
    if (failure := run.result.failure) is not None:
        scenario.expect(not run.ledger, "a resume in another worktree to work, or to call no model", str(failure))
        scenario.expect(failure.kind != "timeout", "a resume in another worktree not to hang", str(failure))
        scenario.refusals.append(f"resume: {failure.message.removeprefix('resume: ')}")
    scenario.expect_equal("what changed in the other worktree", [] if failure else [WRITTEN_FILE], other.changes())


def _structured_answer(scenario: ScenarioRun) -> list[Step]:
    """The replies that give `DATA` as the answer."""
    tool = scenario.adapter.schema_tool
    return [*([CallTool(tool, DATA)] if tool else []), Say(json.dumps(DATA))]


def _large_text(name: str) -> str:
    """Numbered lines, so that none can be dropped or repeated unseen."""
    line = "This is line {:05} of the " + name + ", and it is here only to take up some room in the request."
    return "\n".join(map(line.format, range(_LARGE_BYTES // len(line.format(0)))))


def _unknown_id_like(session_id: str) -> str:
    """An id of the right form, so that it is looked for and not just rejected."""
    return session_id[:-4] + ("1111" if session_id.endswith("0000") else "0000")
