"""The figures of a batch, contender by contender. Unknown is None, never 0."""

from __future__ import annotations

import statistics
from collections import Counter
from collections.abc import Mapping, Set
from dataclasses import dataclass, field
from typing import Any

from harness.batch.attempt import COMMAND_NOT_FOUND
from harness.batch.estimates import confidence_interval, pass_at
from harness.batch.folder import batch_path, is_rehearsal, journal_lines, read_manifest, scored_attempts
from harness.batch.spending import JournalTotal
from harness.contract.data import plain_fields
from harness.contract.spec import StrPath

_SUMMED = ("cost_usd", "tokens_in", "tokens_out")
_MOST_K = 100


@dataclass(frozen=True, kw_only=True)
class ContenderReport:
    """Its figures are those of scored attempts, unless they say otherwise."""

    name: str
    planned: int
    scored: int
    passed: int
    pass_rate: float | None
    """The mean, over tasks, of the share of attempts that passed."""
    confidence_interval: tuple[float, float] | None
    pass_at: Mapping[int, float | None]
    cost_usd: float | None
    """None if the cost of any attempt is unknown. The same goes for tokens."""
    cost_per_solved_usd: float | None
    known_cost_usd: float
    cost_is_estimated: bool
    cost_is_partial: bool
    tokens_in: int | None
    tokens_out: int | None
    total_seconds: float
    median_seconds: float | None
    failures: Mapping[str, int]
    """Why attempts did not pass: the run's kind of failure, else `check`, `check-timeout` or `check-not-found`."""
    setbacks: Mapping[str, int]
    """Why tries were not scored."""


@dataclass(frozen=True, kw_only=True)
class BatchReport:
    """How each contender did, on the attempts that are scored so far."""

    plan: str
    rehearsal: bool
    tasks: int
    attempts: int
    spent_usd: float
    """All that is known to have been spent, on tries that were not scored too."""
    unknown_costs: int
    contenders: list[ContenderReport]
    warnings: list[str] = field(default_factory=list)
    """What makes the pass rates unfit to compare as they stand."""

    def to_dict(self) -> dict[str, Any]:
        return plain_fields(self)


def batch_report(out: StrPath) -> BatchReport:
    """The report on a batch's folder. The batch may be unfinished, or still running."""
    manifest = read_manifest(folder := batch_path(out))
    tallies = {name: _Tally() for name in manifest["contenders"]}
    for line in scored_attempts(folder, manifest):
        tallies[line["contender"]].add(line)
    spent = JournalTotal()
    for line in journal_lines(folder):
        spent.add(line)
        if line.get("setback") and line["contender"] in tallies:
            tallies[line["contender"]].setbacks[line["setback"]["kind"]] += 1
    tasks, attempts = len(manifest["tasks"]), manifest["settings"]["attempts"]
    contenders = [tally.report(name, tasks, attempts) for name, tally in tallies.items()]
    scored = {name: tally.scored_tasks for name, tally in tallies.items()}
    return BatchReport(
        plan=manifest["plan"],
        rehearsal=is_rehearsal(manifest),
        tasks=tasks,
        attempts=attempts,
        spent_usd=spent.usd,
        unknown_costs=spent.unknown_costs,
        contenders=contenders,
        warnings=[*_coverage_warnings(scored, tasks), *_retry_warnings(contenders)],
    )


def _coverage_warnings(scored: Mapping[str, Set[str]], tasks: int) -> list[str]:
    rated = {name: own for name, own in scored.items() if own}
    if all(len(own) == tasks for own in rated.values()):
        return []
    covered = "; ".join(f"{name} {len(own):,}" for name, own in rated.items())
    shared = set.intersection(*map(set, rated.values()))
    if all(own == shared for own in rated.values()):
        return [f"The pass rates cover only {len(shared):,} of the {tasks:,} tasks. The others are not scored."]
    counts = f"Scored, of {tasks:,}: {covered}. All have {len(shared):,}."
    return [f"The pass rates cover different tasks, so do not compare them. {counts}"]


def _retry_warnings(contenders: list[ContenderReport]) -> list[str]:
    lost = "; ".join(f"{each.name} {each.setbacks['machine']:,}" for each in contenders if "machine" in each.setbacks)
    caution = "An agent's own work can cause that too, as by using up the memory, and so gain another try."
    return [f"Some tries were lost to the machine, and not scored: {lost}. {caution}"] if lost else []


def failure_kind(line: Mapping[str, Any]) -> str:
    """Why an attempt did not pass."""
    if line["failure"]:
        return str(line["failure"]["kind"])
    if (check := line["check"]) and check["timed_out"]:
        return "check-timeout"
    return "check-not-found" if check and check["exit_code"] == COMMAND_NOT_FOUND else "check"


class _Tally:
    def __init__(self) -> None:
        self.setbacks: Counter[str] = Counter()
        self._failures: Counter[str] = Counter()
        self._made: Counter[str] = Counter()
        self._passed: Counter[str] = Counter()
        self._sums: dict[str, Any] = dict.fromkeys(_SUMMED, 0)
        self._unknown: set[str] = set()
        self._is_estimated = self._is_partial = False
        self._seconds: list[float] = []

    @property
    def scored_tasks(self) -> Set[str]:
        return self._made.keys()

    def add(self, line: Mapping[str, Any]) -> None:
        self._made[line["task"]] += 1
        if line["passed"]:
            self._passed[line["task"]] += 1
        else:
            self._failures[failure_kind(line)] += 1
        for name in _SUMMED:
            self._sums[name] += line[name] or 0
            if line[name] is None:
                self._unknown.add(name)
        self._is_estimated |= line["cost_source"] == "estimated"
        self._is_partial |= line["usage"]["partial"]
        self._seconds.append(line["duration_seconds"])

    def report(self, name: str, tasks: int, attempts: int) -> ContenderReport:
        tallies, passed = [(self._passed[task], made) for task, made in self._made.items()], self._passed.total()
        totals = {key: None if key in self._unknown or not tallies else round(self._sums[key], 9) for key in _SUMMED}
        return ContenderReport(
            name=name,
            planned=tasks * attempts,
            scored=self._made.total(),
            passed=passed,
            pass_rate=pass_at(1, tallies),
            confidence_interval=confidence_interval(tallies) if tallies else None,
            pass_at={k: pass_at(k, tallies) for k in range(1, min(attempts, _MOST_K) + 1)},
            **totals,
            cost_per_solved_usd=totals["cost_usd"] / passed if passed and totals["cost_usd"] is not None else None,
            known_cost_usd=round(self._sums["cost_usd"], 9),
            cost_is_estimated=self._is_estimated,
            cost_is_partial=self._is_partial,
            total_seconds=round(sum(self._seconds), 3),
            median_seconds=statistics.median(self._seconds) if tallies else None,
            failures=dict(self._failures.most_common()),
            setbacks=dict(self.setbacks.most_common()),
        )
