"""What `run`, `respond` and `resume` share: taking a run onwards, and saying where it then stands."""

from __future__ import annotations

import json
import shlex
from dataclasses import replace
from typing import Any

from harness.cli.exits import FAILED, OK
from harness.cli.output import STDERR, STDOUT, print_json
from harness.cli.rehearsing import rehearsal_of
from harness.cli.run_flags import RunFlags, with_run_flags
from harness.cli.text import Styled
from harness.contract.data import plain_fields
from harness.workflows.engine.history import History, RunEnd
from harness.workflows.skills.runs import Runs
from harness.workflows.skills.skill import load_skill
from harness.workflows.skills.supervisor import Answerer, SkillRun
from harness.workflows.skills.wire import Request

with_agent_flags = with_run_flags(without=("resume", "output_schema", "stdin"))


def runs_of(folder: str) -> Runs:
    return Runs(load_skill(folder), log=STDERR.write)


def answerer_for(flags: RunFlags, rehearse: bool, script: str | None) -> Answerer | None:
    """None if no run flag was given: whoever called is the agent."""
    rehearsal = rehearsal_of(rehearse, script)
    if not rehearse and flags.data(harness="", workdir="") == {"harness": "", "workdir": ""}:
        return None
    from harness.cli.asking import ask_at_terminal
    from harness.cli.progress import Progress
    from harness.cli.summary import print_summary
    from harness.workflows.skills.unattended import Unattended

    spec = replace(flags.spec(prompt=""), on_event=Progress().show)
    return Unattended(spec, rehearsal, ask_at_terminal, print_summary)


def drive(run: SkillRun, answerer: Answerer | None, *, as_json: bool) -> int:
    """An unattended run that has to wait has failed, or CI would take a pause for a pass."""
    try:
        step = run.advance(answerer)
    except BaseException:
        if run.history.operations:
            STDERR.line(Styled(f"The run is saved. To go on: {_command('resume', run)}", "dim"))
        raise
    if isinstance(step, RunEnd):
        ok = step.status == "completed"
    elif not (ok := answerer is None):
        remedy = f"{_command('respond', run)} --value ANSWER" if step.kind == "ask_user" else _command("resume", run)
        STDERR.line(
            Styled(f"The run is waiting at {step.id!r}. To go on, add the same run flags to: {remedy}", "yellow")
        )
    print_step(run.history, run.program.skill.name, step, ok=ok, as_json=as_json)
    return OK if ok else FAILED


def print_step(history: History, name: str, step: Request | RunEnd, *, ok: bool, as_json: bool) -> None:
    if isinstance(step, Request):
        envelope = step.envelope(history.run_id, {"name": name, "digest": history.source})
        state = {"status": "waiting", "result": None, "reason": None, "envelope": envelope}
    else:
        state = {**vars(step), "envelope": None}
    if as_json:
        print_json({"ok": ok, "run_id": history.run_id, **state, **_spending(history)})
    elif isinstance(step, Request):
        STDOUT.line(json.dumps(envelope, indent=2))
    else:
        STDOUT.line(f"run {history.run_id}: {step.status}")
        STDOUT.line(f"result: {json.dumps(step.result)}" if step.status == "completed" else f"reason: {step.reason}")


def _spending(history: History) -> dict[str, Any]:
    from harness.workflows.engine.agent_tasks import is_spend_partial, total_spend

    waiting = [operation for operation in history.operations.values() if operation.state != "finished"]
    failure = waiting[0].runs[-1]["failure"] if waiting and waiting[0].runs else None
    return {"failure": failure, "spend": plain_fields(total_spend(history)) | {"partial": is_spend_partial(history)}}


def _command(verb: str, run: SkillRun) -> str:
    return shlex.join(["harness", "skill", verb, run.history.run_id, "--skill", str(run.program.skill.folder)])
