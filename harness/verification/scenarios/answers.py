"""The scenarios in which an agent gets to its answer."""

from __future__ import annotations

import json
from dataclasses import replace

from harness.contract.script import CallTool, Say, Shell, Step
from harness.contract.spec import RunSpec
from harness.rehearsal.staging import rehearse
from harness.verification.scenarios.expectations import (
    expect_answer,
    expect_input_sent,
    expect_sent,
    expect_success,
    expect_tool_events,
    expect_workdir_untouched,
)
from harness.verification.scenarios.trial import Trial, WithoutShell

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


def begin_writing(trial: Trial) -> tuple[RunSpec, Step]:
    """A spec, and the step that makes `WRITTEN_FILE` hold "rehearsed": by the shell if there is one, else a patch."""
    if isinstance(trial.adapter, WithoutShell):
        return trial.begin({WRITTEN_FILE: "blank\n"}), trial.adapter.patch_step(WRITTEN_FILE, "blank", "rehearsed")
    return trial.begin(), WRITE


def write(trial: Trial) -> None:
    """A tool call writes a file. The prompt starts with `-`, and there are instructions."""
    spec, step = begin_writing(trial)
    spec = replace(spec, instructions=INSTRUCTIONS)
    take = trial.play(trial.unless_refused(spec, prompt="--help is only how this prompt starts."), [step, Say(ANSWER)])
    if not expect_success(trial, take):
        return
    trial.expect_equal(WRITTEN_FILE, "rehearsed\n", trial.workdir.read(WRITTEN_FILE))
    expect_input_sent(trial, take)
    expect_workdir_untouched(trial, but=[WRITTEN_FILE])
    if trial.calls_tools:
        expect_tool_events(trial, take, WRITE.command if trial.has_shell else WRITTEN_FILE)
        expect_answer(trial, take, ANSWER)


def large_prompt(trial: Trial) -> None:
    """A prompt of 300 KB that starts with `!`, in a folder that is no repository."""
    spec = trial.unless_refused(trial.begin(repository=False), prompt="!echo is only how this prompt starts.")
    large = f"{spec.prompt}\n{_large_text('prompt')}"
    if trial.capabilities.supports("large_prompt"):
        spec = replace(spec, prompt=large)
    take = trial.play(trial.unless_refused(spec, prompt=large), [Say(ANSWER)])
    if expect_success(trial, take):
        expect_input_sent(trial, take)
        expect_answer(trial, take, ANSWER)
        expect_workdir_untouched(trial)


def schema(trial: Trial) -> None:
    """An answer that fits `output_schema`. The prompt starts with `/init`, and the instructions are 300 KB."""
    spec = replace(trial.begin(), output_schema=SCHEMA)
    spec = trial.unless_refused(spec, prompt="/init is only how this prompt starts.")
    spec = trial.unless_refused(spec, instructions=_large_text("instructions"))
    uses_tool = trial.calls_tools
    take = trial.play(spec, [*([trial.harmless_step("echo looking")] if uses_tool else []), *_structured_answer(trial)])
    if not expect_success(trial, take):
        if trial.capabilities.features["output_schema"] == "native" and trial.adapter.schema_tool is None:
            trial.problems.append("if the CLI takes its answer by a tool, the adapter must name it in `schema_tool`")
        return
    trial.expect_equal("data", DATA, take.result.data)
    expect_input_sent(trial, take)
    expect_workdir_untouched(trial)
    if uses_tool:
        expect_tool_events(trial, take, "echo looking")


def resume(trial: Trial) -> None:
    """A second run has the first one's history and none of its usage. An unknown id fails."""
    with rehearse(trial.begin(), [Say(ANSWER)]) as rehearsal:
        first = trial.take(rehearsal)
        session_id = first.result.session_id or ""
        if not (expect_success(trial, first) and trial.expect(session_id, "a session_id", first.result.session_id)):
            return
        rehearsal.extend([Say("It still is.")])
        second = trial.take(rehearsal, prompt="And now?", resume=session_id)
        if expect_success(trial, second):
            expect_answer(trial, second, "It still is.")
            expect_sent(trial, second, "the first run's prompt", first.spec.prompt)
            expect_sent(trial, second, "the first run's answer", ANSWER)
        failure = trial.take(rehearsal, resume=_unknown_id_like(session_id)).result.failure
        trial.expect(failure and failure.kind != "timeout", "an unknown session id to fail", failure and str(failure))
    expect_workdir_untouched(trial)


def _structured_answer(trial: Trial) -> list[Step]:
    """The replies that give `DATA` as the answer."""
    tool = trial.adapter.schema_tool
    return [*([CallTool(tool, DATA)] if tool else []), Say(json.dumps(DATA))]


def _large_text(name: str) -> str:
    """Numbered lines, so that none can be dropped or repeated unseen."""
    line = "This is line {:05} of the " + name + ", and it is here only to take up some room in the request."
    return "\n".join(map(line.format, range(_LARGE_BYTES // len(line.format(0)))))


def _unknown_id_like(session_id: str) -> str:
    """An id of the right form, so that it is looked for and not just rejected."""
    return session_id[:-4] + ("1111" if session_id.endswith("0000") else "0000")
