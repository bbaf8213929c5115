"""The journal that lets a workflow or a skill resume.

A program is never suspended. To resume it, harness runs it again from its start, and answers each operation that it
asks for from the journal, until it comes to one that has no result. So the program must ask for the same things in
the same places, and `request` refuses one that does not. An operation has three states:

    requested ──begin──> began ──finish──> finished
        ^                 │ ^                 │
        └──────fail───────┘ └─────reopen──────┘

Each entry is on the disk before the call that makes it returns, and `began` is written before the work can have any
effect. An operation that is found `began` on a resume was therefore cut short, and what it did is unknown. An agent's
task is then run again. A command is not, unless a person says so. `history.py` has the stored format.
"""

from __future__ import annotations

import json
import reprlib
from collections.abc import Collection, Mapping
from itertools import takewhile
from pathlib import Path
from typing import Any, Self

from harness.contract.checks import invalid
from harness.contract.data import plain
from harness.contract.errors import HarnessError
from harness.contract.usage import Spend
from harness.records.journal import Journal
from harness.records.storage import timestamp
from harness.workflows.engine.history import (
    FORMAT_VERSION,
    Kind,
    Operation,
    Requirement,
    RunEnd,
    Status,
    read_history,
)
from harness.workflows.engine.rejections import reject

_EXCERPT_CHARACTERS = 60


class RunJournal:
    """One run, which no other process can change until this is closed. Use it from one thread."""

    def __init__(self, file: Journal, kind: str) -> None:
        self._file = file
        self._requested: set[str] = set()
        try:
            self.history = read_history(file.path, kind=kind)
        except BaseException:
            file.close()
            raise

    @classmethod
    def create(cls, path: Path, *, kind: str, run_id: str, source: str, about: Mapping[str, Any]) -> Self:
        """`about` is what else a resume needs, such as the run's input."""
        first = _entry("started", version=FORMAT_VERSION, kind=kind, run_id=run_id, source=source, about=about)
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        path.touch(0o600, exist_ok=False)
        with _lock(path) as file:
            file.append(first)
        return cls.open(path, kind=kind)

    @classmethod
    def open(cls, path: Path, *, kind: str) -> Self:
        if not path.is_file():
            invalid(str(path), "there is no such journal")
        return cls(_lock(path), kind)

    def bind(self, source: str, *, accept_new: bool = False) -> None:
        """Refuse to go on with a program whose source has changed, unless the change is accepted."""
        if source == self.history.source:
            return
        if not accept_new:
            reject("digest-mismatch", "the source has changed since this run began. Resume with --accept-new-digest.")
        self._append("rebound", source=source)

    def request(self, key: str, kind: Kind, request: Any) -> Operation:
        """The operation with this key, which is recorded if it is new.

        If it has finished or was cut short, the request must be the recorded one. If nothing has come of it yet,
        the new request takes the place of the old, so that a step that failed can be mended.
        """
        request, known = _as_stored(key, request), self.history.operations.get(key)
        if known is None or _canonical(known.kind, known.request) != _canonical(kind, request):
            if known is not None and known.state != "requested" and not known.is_loose:
                reject("diverged", f"{key!r} is not what the journal holds: {_difference(known, kind, request)}")
            self._append("requested", key=key, kind=kind, request=request)
        self._requested.add(key)
        return self.history.operations[key]

    def check_all_replayed(self) -> None:
        """For when a program returns: it must have asked again for everything that it had finished."""
        for key, operation in self.history.operations.items():
            if operation.state == "finished" and not operation.is_loose and key not in self._requested:
                reject("diverged", f"the journal holds {key!r}, which the program no longer asks for")

    def excuse(self, prefix: str) -> None:
        """For branches that were stopped: a replay may stop them sooner."""
        self._requested.update(key for key in self.history.operations if key.startswith(prefix))

    def make_optional(self, keys: Collection[str]) -> None:
        """A resume replays these if the program asks for the same again, but it need not."""
        if keys:
            self._append("loosened", keys=sorted(keys))

    def begin(self, key: str) -> None:
        self._append_to("began", key)

    def reopen(self, key: str) -> None:
        """Withdraw an operation's result, as if it had been cut short."""
        self._append("began", key=key)

    def note_spend(self, key: str, so_far: Spend) -> None:
        """So that an attempt that is killed still counts."""
        self._append_to("spent", key, spend=plain(so_far))

    def finish(self, key: str, result: Any, **trace: Any) -> None:
        self._append_to("finished", key, result=result, **trace)

    def fail(self, key: str, reason: str, **trace: Any) -> None:
        """End an attempt with no result. The operation may be begun again."""
        self._append_to("failed", key, reason=reason, **trace)

    def require(self, claim: str, *, passed: bool, evidence_digest: str | None = None) -> None:
        if Requirement(claim, passed, evidence_digest) not in self.history.requirements:
            self._append("required", claim=claim, passed=passed, evidence_digest=evidence_digest)

    def end(self, status: Status, *, result: Any = None, reason: str | None = None) -> RunEnd:
        """Close the run for good. If a requirement has ever failed, it is `blocked` rather than `completed`."""
        unmet = [requirement.claim for requirement in self.history.requirements if not requirement.passed]
        if status == "completed" and unmet:
            status, result, reason = "blocked", None, f"completion-unproven: a requirement failed: {unmet[0]}"
        self._append("ended", status=status, result=result, reason=reason)
        assert self.history.outcome is not None
        return self.history.outcome

    def check_open(self) -> None:
        if outcome := self.history.outcome:
            reject("run-closed", f"run {self.history.run_id} has ended as {outcome.status}")

    def close(self) -> None:
        self._file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _append_to(self, type: str, key: str, **fields: Any) -> None:
        if self.history.operations[key].state == "finished":
            reject("duplicate-response", f"{key!r} already has its result")
        self._append(type, key=key, **fields)

    def _append(self, type: str, **fields: Any) -> None:
        self.check_open()
        entry = _entry(type, **fields)
        self._file.append(entry)
        self.history.apply(entry)


def _lock(path: Path) -> Journal:
    try:
        return Journal(path, busy="is in use")
    except HarnessError:
        reject("run-busy", f"another process is working on {path}")


def _entry(type: str, **fields: Any) -> dict[str, Any]:
    return {"type": type, "time": timestamp(), **{name: _as_stored(name, value) for name, value in fields.items()}}


def _as_stored(name: str, value: Any) -> Any:
    """What a replay will read, so that the first execution sees nothing else."""
    try:
        return json.loads(json.dumps(value, allow_nan=False))
    except (TypeError, ValueError, RecursionError) as error:
        invalid(name, f"{reprlib.repr(value)} cannot be kept in the journal, which holds only JSON: {error}")


def _canonical(kind: Kind, request: Any) -> str:
    return f"{kind} {json.dumps(request, sort_keys=True)}"


def _difference(known: Operation, kind: Kind, request: Any) -> str:
    was, now = _canonical(known.kind, known.request), _canonical(kind, request)
    alike = sum(1 for _ in takewhile(bool, map(str.__eq__, was, now)))
    start = max(0, alike - _EXCERPT_CHARACTERS // 2)
    excerpt = slice(start, start + _EXCERPT_CHARACTERS)
    return f"it was `{was[excerpt]}`, and is now `{now[excerpt]}`"
