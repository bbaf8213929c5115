"""The stored format, and the state of a run, which is a fold over its entries and nothing else.

Each line of a journal is an object with a `type` and a `time`:

    started     version, kind, run_id, source, about     always the first
    rebound     source                                   a change to the source was accepted
    requested   key, kind, request                       the program asked for an operation
    began       key                                      written before the work can have any effect
    spent       key, spend                               what the attempt in progress has spent so far
    finished    key, result, [run], [machine_fault]      `run` is an agent's RunResult, less its streams
    failed      key, reason, [run]                       no result came of it, and it may be tried again
    loosened    keys                                     they came after a failure that will be tried again
    required    claim, passed, evidence_digest
    ended       status, result, reason                   always the last
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from harness.contract.checks import check_version, invalid
from harness.contract.usage import Spend
from harness.records.journal import read_journal

FORMAT_VERSION = 1

Kind = Literal["run_command", "agent_task", "ask_user"]
Status = Literal["completed", "blocked", "refused"]


@dataclass
class Operation:
    key: str
    kind: Kind
    request: Any
    """Whatever JSON identifies the work. A replay must ask for the same."""
    state: Literal["requested", "began", "finished"] = "requested"
    """If it is `began` when the journal is opened, a crash cut it short, and what it did is unknown."""
    result: Any = None
    interruptions: int = 0
    """How often it was begun again without having come to an end."""
    unfinished_spend: list[Spend] = field(default_factory=list)
    """What each attempt that has no run is known to have spent."""
    runs: list[Mapping[str, Any]] = field(default_factory=list)
    """The agent run of each attempt that came to an end, as the JSON of a RunResult."""
    is_loose: bool = False
    """It is replayed if the program asks for the same again, but the program need not."""
    machine_fault: str | None = None
    """For a command that failed: why the machine may be to blame."""
    requested_at: int = 0
    ended_at: int = 0
    """These two count entries, so they tell what came after what."""


@dataclass(frozen=True)
class Requirement:
    claim: str
    passed: bool
    evidence_digest: str | None = None


@dataclass(frozen=True)
class RunEnd:
    status: Status
    result: Any = None
    reason: str | None = None


@dataclass
class History:
    run_id: str
    kind: str
    source: str
    """The digest of the program's source that the run is bound to."""
    about: Mapping[str, Any]
    updated_at: str
    operations: dict[str, Operation] = field(default_factory=dict)
    """By key, in the order in which they were first requested."""
    requirements: list[Requirement] = field(default_factory=list)
    outcome: RunEnd | None = None
    entries: int = 0
    required_at: int = 0
    """The entry of the latest requirement."""

    def apply(self, entry: Mapping[str, Any]) -> None:
        self.updated_at, self.entries = entry["time"], self.entries + 1
        match entry["type"]:
            case "rebound":
                self.source = entry["source"]
            case "requested":
                operation = self.operations.setdefault(entry["key"], Operation(entry["key"], entry["kind"], None))
                operation.kind, operation.request, operation.state = entry["kind"], entry["request"], "requested"
                operation.is_loose, operation.requested_at = False, self.entries
            case "began":
                operation = self.operations[entry["key"]]
                operation.interruptions += operation.state == "began"
                operation.state = "began"
                operation.unfinished_spend.append(Spend())
            case "spent":
                self.operations[entry["key"]].unfinished_spend[-1] = Spend(**entry["spend"])
            case "finished" | "failed":
                _end_attempt(operation := self.operations[entry["key"]], entry)
                operation.ended_at, operation.machine_fault = self.entries, entry.get("machine_fault")
            case "loosened":
                for key in entry["keys"]:
                    self.operations[key].is_loose = True
            case "required":
                self.requirements.append(Requirement(entry["claim"], entry["passed"], entry["evidence_digest"]))
                self.required_at = self.entries
            case "ended":
                self.outcome = RunEnd(entry["status"], entry["result"], entry["reason"])
            case unknown:
                raise ValueError(f"unknown type {unknown!r}")


def read_history(path: Path, *, kind: str) -> History:
    """The run as it stands. It takes no lock, so a live run may have moved on since."""
    entries = read_journal(path)
    if (first := next(entries, None)) is None:
        invalid(str(path), "holds no run")
    check_version(path, first.get("version"), FORMAT_VERSION)
    if first.get("kind") != kind:
        invalid(str(path), f"is the journal of a {first.get('kind')}, not of a {kind}")
    number = 1
    try:
        history = History(first["run_id"], kind, first["source"], first["about"], first["time"])
        for entry in entries:
            number += 1
            history.apply(entry)
    except (LookupError, TypeError, ValueError) as error:
        invalid(f"{path}, entry {number}", f"is damaged: {error!r}")
    return history


def _end_attempt(operation: Operation, entry: Mapping[str, Any]) -> None:
    if entry["type"] == "finished":
        operation.state, operation.result = "finished", entry["result"]
    else:
        operation.state = "requested"
    if "run" in entry:
        operation.runs.append(entry["run"])
        del operation.unfinished_spend[-1:]
