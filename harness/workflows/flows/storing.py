"""Where a workflow's run is kept: one record for all its invocations, with the journal and the steps' records in it."""

from __future__ import annotations

import hashlib
import json
import os
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from harness.agents.definition import Agent
from harness.contract.checks import invalid
from harness.contract.spec import StrPath
from harness.process.file_lock import close_locked, try_lock
from harness.records.layout import EVENTS, INDEX, RESULT
from harness.records.reading import Record, open_record
from harness.records.storage import open_private, replace_json
from harness.records.writing import RecordWriter
from harness.scope.spec_data import spec_to_data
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


@contextmanager
def begin_run(
    settings: WorkflowSettings, source: str, identity: Mapping[str, Any]
) -> Iterator[tuple[RunJournal, RecordWriter]]:
    """`identity` is what a resume may not change."""
    run_id = str(uuid.uuid4())
    with RecordWriter(settings.spec.record or True, run_id, kind=KIND, about=_about(settings, identity)) as writer:
        try:
            journal = RunJournal.create(
                writer.folder / JOURNAL, kind=KIND, run_id=run_id, source=source, about=identity
            )
        except BaseException:
            writer.discard()
            raise
        with journal:
            yield journal, writer


@contextmanager
def reopen_journal(
    record: Record, source: str, identity: Mapping[str, Any], *, accept_new: bool
) -> Iterator[RunJournal]:
    with RunJournal.open(record.folder / JOURNAL, kind=KIND) as journal:
        for name, now in identity.items():
            if (was := journal.history.about[name]) != now:
                reject("diverged", f"this run's {name} was {was!r:.200}, and is now {now!r:.200}")
        was, now = json.loads(journal.history.source), json.loads(source)
        if changed := sorted(name for name in was | now if was.get(name) != now.get(name)):
            if not accept_new:
                advice = "Resume with --accept-new-digest to go on all the same."
                reject("digest-mismatch", f"changed since this run began: {', '.join(changed)}. {advice}")
            journal.bind(source, accept_new=True)
        yield journal


class ReopenedRecord(RecordWriter):
    """A record that is live again. Whoever holds the run's journal is its only writer."""

    def __init__(self, record: Record, settings: WorkflowSettings, identity: Mapping[str, Any]) -> None:
        about = _about(settings, identity) | {"started_at": record.index["started_at"]}
        super().__init__(record.folder.parent, record.folder.name, kind=KIND, about=about)

    def _create(self) -> None:
        self._files[EVENTS] = open_private(self.folder / EVENTS, os.O_WRONLY | os.O_APPEND)
        self._closing.callback(close_locked, self._files[EVENTS])
        try_lock(self._files[EVENTS])
        replace_json(self.folder / INDEX, self._index)
        (self.folder / RESULT).unlink(missing_ok=True)


def _about(settings: WorkflowSettings, identity: Mapping[str, Any]) -> dict[str, Any]:
    """What lists of runs show, and the options of the latest invocation. Of `env` it has only the names."""
    options = spec_to_data(spec := settings.spec)
    shown = {"harness": options.pop("harness"), "model": options.pop("model")}
    given = "" if identity["input"] is None else f": {as_text(identity['input'])}"
    return {
        **identity,
        **shown,
        "prompt": identity["workflow"] + given,
        "options": {
            name: value for name, value in options.items() if name not in ("prompt", "workdir", "record", "resume")
        },
        "pace": {"concurrency": settings.concurrency, "fail_fast": settings.fail_fast},
        "env_names": sorted(spec.env or ()),
    }
