"""Where a workflow's run is kept: one record for all its invocations, with the journal and the steps' records in it."""

from __future__ import annotations

import hashlib
import json
import uuid
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from harness.agents.definition import Agent
from harness.contract.checks import invalid
from harness.contract.spec import StrPath
from harness.records.reading import Record, open_record
from harness.scope.scope import Scope
from harness.scope.spec_data import describe_spec
from harness.workflows.engine.journal import RunJournal
from harness.workflows.engine.rejections import reject
from harness.workflows.flows.execution import WorkflowSettings
from harness.workflows.flows.options import MAIN
from harness.workflows.flows.placeholders import as_text

KIND = "workflow"
JOURNAL = "journal.jsonl"
STEPS = "steps"


def find_run(run_id: str, under: StrPath | bool | None) -> Record:
    record = open_record(run_id, None if isinstance(under, bool) else under)
    if record.kind != KIND:
        invalid("resume", f"{record.run_id} is the record of a {record.kind}, not of a workflow")
    return record


def manifest(sources: Mapping[str, bytes], agent: Agent) -> str:
    """What a run is bound to: a digest of each file and of each agent's instructions, so that a change has a name."""
    agents = {MAIN: agent, **agent.subagents}
    instructions = {f"the instructions of {name}": (each.instructions or "").encode() for name, each in agents.items()}
    return json.dumps(
        {name: hashlib.sha256(text).hexdigest() for name, text in sorted({**sources, **instructions}.items())}
    )


def begin_run(scope: Scope, settings: WorkflowSettings, source: str, identity: Mapping[str, Any]) -> RunJournal:
    """Open a new record and journal in `scope`. `identity` is what a resume may not change."""
    run_id = str(uuid.uuid4())
    record = scope.open_record(settings.spec.record, run_id, KIND, _about(settings, identity))
    try:
        journal = RunJournal.create(record.folder / JOURNAL, kind=KIND, run_id=run_id, source=source, about=identity)
    except BaseException:
        record.discard()
        raise
    return scope.resources.enter_context(journal)


def reopen_journal(
    scope: Scope, record: Record, source: str, identity: Mapping[str, Any], *, accept_new: bool
) -> RunJournal:
    journal = scope.resources.enter_context(RunJournal.open(record.folder / JOURNAL, kind=KIND))
    for name, now in identity.items():
        if (was := journal.history.about[name]) != now:
            reject("diverged", f"this run's {name} was {was!r:.200}, and is now {now!r:.200}")
    was, now = json.loads(journal.history.source), json.loads(source)
    if changed := sorted(name for name in was | now if was.get(name) != now.get(name)):
        if not accept_new:
            advice = "Resume with --accept-new-digest to go on all the same."
            reject("digest-mismatch", f"changed since this run began: {', '.join(changed)}. {advice}")
        journal.bind(source, accept_new=True)
    return journal


def reopen_record(scope: Scope, record: Record, settings: WorkflowSettings, identity: Mapping[str, Any]) -> None:
    """Only for whoever holds the run's journal, which makes it the record's one writer."""
    about = _about(settings, identity) | {"started_at": record.index["started_at"]}
    scope.open_record(record.folder.parent, record.folder.name, KIND, about, again=True)


def _about(settings: WorkflowSettings, identity: Mapping[str, Any]) -> dict[str, Any]:
    """What lists of runs show, and the options of the latest invocation."""
    given = "" if identity["input"] is None else f": {as_text(identity['input'])}"
    about = describe_spec(replace(settings.spec, rehearse=False))
    del about["options"]["resume"], about["options"]["rehearse"]  # Each invocation says these for itself.
    scheduling = {"concurrency": settings.concurrency, "fail_fast": settings.fail_fast}
    return {**about, **identity, "prompt": identity["workflow"] + given, "pace": scheduling}
