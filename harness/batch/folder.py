"""A batch's folder, which is all of its state.

batch.json      the plan that it runs
results.jsonl   a line for each scored attempt
journal.jsonl   a line for each increase in spending, as it happens, and for each try that was not scored
runs/           the record of each try
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

from harness.batch.attempt import Job, Outcome
from harness.batch.plan import TASK_FIELDS, BatchPlan, Contender
from harness.contract.checks import invalid
from harness.contract.plain import plain, plain_fields
from harness.contract.script import Step
from harness.records.journal import Journal, read_journal
from harness.records.storage import check_version, read_json, replace_json, timestamp

FORMAT_VERSION = 1
MANIFEST, RESULTS, JOURNAL, RECORDS = "batch.json", "results.jsonl", "journal.jsonl", "runs"

_NAMES_LISTED = 5


class BatchFolder:
    """Open for one batch at a time."""

    def __init__(self, path: Path) -> None:
        self.path = path
        if (path / MANIFEST).exists():
            read_manifest(path)  # Nothing of a newer format may be touched.
        elif taken := [name for name in (RESULTS, JOURNAL) if (path / name).exists() and (path / name).stat().st_size]:
            invalid(str(path), f"has a {taken[0]} but no {MANIFEST}, so it is not a batch's. Choose another folder.")
        try:
            path.mkdir(0o700, parents=True, exist_ok=True)
            with ExitStack() as opening:
                busy = "another batch is running in this folder"
                self._results = opening.enter_context(Journal(path / RESULTS, busy=busy))
                self._journal = opening.enter_context(Journal(path / JOURNAL, busy=busy))
                self._closing = opening.pop_all()
        except OSError as error:
            invalid(str(path), f"cannot be the batch's folder: {error.strerror}")

    def adopt(self, plan: BatchPlan, script: Sequence[Step] | None) -> list[str]:
        """Make `plan` this folder's. Returns how it differs from the last, and refuses a change to what was scored."""
        manifest, changes = _manifest(plan, script), []
        if (self.path / MANIFEST).exists():
            changes = self._changes(read_manifest(self.path), manifest)
        replace_json(self.path / MANIFEST, manifest, durably=True)
        return changes

    def add_result(self, job: Job, outcome: Outcome) -> None:
        assert outcome.result is not None
        fields = outcome.result.to_dict()
        result = {name: value for name, value in fields.items() if not name.startswith(("stdout", "stderr"))}
        self._results.append({**_heading(job), "passed": outcome.passed, "check": None, **outcome.details, **result})

    def note(self, job: Job, **facts: object) -> None:
        self._journal.append({**_heading(job), **facts})

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.close()

    def _changes(self, old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
        if old["script"] != new["script"]:
            held = (
                "real runs" if old["script"] is None else "a rehearsal" + (" of another script" * bool(new["script"]))
            )
            invalid(str(self.path), f"holds {held}. Choose another folder.")
        differing = {kind: _differing(old[f"{kind}s"], new[f"{kind}s"]) for kind in ("task", "contender")}
        for line in scored_attempts(self.path, old):
            spoiled = [
                f"{kind} {line[kind]!r} has changed or gone" for kind in differing if line[kind] in differing[kind]
            ]
            if spoiled or line["attempt"] > new["settings"]["attempts"]:
                change = spoiled[0] if spoiled else "`attempts` is lower"
                advice = "Put that back, or choose another folder."
                invalid(str(self.path), f"the plan has changed since results were scored: {change}. {advice}")
        differing["setting"] = _differing(old["settings"], new["settings"])
        return [
            f"the plan has changed, and no result is affected: {kind} {_some(list(names))}"
            for kind, names in differing.items()
            if names
        ]


def read_manifest(folder: Path) -> dict[str, Any]:
    if not (folder / MANIFEST).is_file():
        invalid(str(folder), f"is not a batch's folder: it has no {MANIFEST}")
    check_version(folder / MANIFEST, manifest := read_json(folder / MANIFEST), FORMAT_VERSION)
    return manifest


def read_lines(folder: Path, name: str) -> Iterator[dict[str, Any]]:
    for line in read_journal(folder / name):
        check_version(folder / name, line, FORMAT_VERSION)
        yield line


def scored_attempts(folder: Path, manifest: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    attempts = range(1, manifest["settings"]["attempts"] + 1)
    for line in read_lines(folder, RESULTS):
        task, contender, attempt = (line.get(key) for key in ("task", "contender", "attempt"))
        if task not in manifest["tasks"] or contender not in manifest["contenders"] or attempt not in attempts:
            invalid(str(folder / RESULTS), f"has a result of another plan: {contender}, {task}, attempt {attempt}")
        yield line


def _heading(job: Job) -> dict[str, Any]:
    whose = {"task": job.task.id, "contender": job.contender.name, "attempt": job.attempt}
    return {"version": FORMAT_VERSION, "time": timestamp(), **whose}


def _manifest(plan: BatchPlan, script: Sequence[Step] | None) -> dict[str, Any]:
    return {
        "version": FORMAT_VERSION,
        "plan": Path(plan.source).name,
        "settings": plain_fields(plan.settings),
        "script": None if script is None else _digest([[type(step).__name__, step] for step in script]),
        "contenders": {contender.name: _contender_digest(contender) for contender in plan.contenders},
        "tasks": {task.id: _digest([getattr(task, name) for name in TASK_FIELDS]) for task in plan.tasks},
    }


def _contender_digest(contender: Contender) -> str:
    """A key may be replaced and a price supplied, since neither changes what is being measured."""
    measured = {name: value for name, value in contender.written.items() if name != "prices"}
    if isinstance(schema := measured.get("output_schema"), type):
        measured["output_schema"] = schema.__qualname__
    return _digest(measured | {"env": sorted(contender.spec.env or ())})


def _digest(data: object) -> str:
    return hashlib.sha256(json.dumps(plain(data), sort_keys=True).encode()).hexdigest()[:16]


def _differing(old: Mapping[str, object], new: Mapping[str, object]) -> dict[str, None]:
    return {name: None for name in {**old, **new} if old.get(name) != new.get(name)}


def _some(names: list[str]) -> str:
    more = len(names) - _NAMES_LISTED
    return ", ".join(map(repr, names[:_NAMES_LISTED])) + (f" and {more} more" if more > 0 else "")
