"""A batch's figures in words, the same on a terminal and on a page."""

from __future__ import annotations

from collections.abc import Mapping

from harness.batch.report import BatchReport, ContenderReport
from harness.cli.summary import format_cost, format_duration

NOTHING = "-"


def figures(contender: ContenderReport, attempts: int) -> dict[str, str]:
    """By heading."""
    best_of = {f"pass@{attempts}": percent(contender.pass_at.get(attempts))} if attempts > 1 else {}
    measured = {
        "pass rate": percent(contender.pass_rate),
        "95% interval": " to ".join(map(percent, contender.confidence_interval or ())),
        **best_of,
        "cost": _cost(contender),
        "per solved": money(contender.cost_per_solved_usd) if contender.passed else NOTHING,
        "tokens in": count(contender.tokens_in),
        "tokens out": count(contender.tokens_out),
        "median time": format_duration(contender.median_seconds or 0),
    }
    return {
        "scored": f"{contender.scored:,}/{contender.planned:,}",
        **(measured if contender.scored else dict.fromkeys(measured, NOTHING)),
        "failures": _tally(contender.failures),
        "not scored": _tally(contender.setbacks),
    }


def footnotes(report: BatchReport) -> list[str]:
    notes = [f"Spent in all, with tries that were not scored: {spending(report.spent_usd, report.unknown_costs)}."]
    if estimated := [contender.name for contender in report.contenders if contender.cost_is_estimated]:
        notes.append(f"Costs estimated from tokens: {', '.join(estimated)}.")
    if partial := [contender.name for contender in report.contenders if contender.cost_is_partial]:
        notes.append(f"Some runs were cut short, and may have spent more: {', '.join(partial)}.")
    if report.rehearsal:
        notes.append("A rehearsal: the model was scripted, and nothing was spent.")
    return notes


def spending(known_usd: float, unknown_costs: int) -> str:
    return format_cost(known_usd) + (f" + {unknown_costs:,} unknown" if unknown_costs else "")


def percent(share: float | None) -> str:
    return NOTHING if share is None else f"{share:.1%}"


def money(usd: float | None) -> str:
    return "unknown" if usd is None else format_cost(usd)


def count(number: int | None) -> str:
    return "unknown" if number is None else f"{number:,}"


def _cost(contender: ContenderReport) -> str:
    is_bounded = contender.cost_usd is None and contender.known_cost_usd
    return f"unknown (≥ {money(contender.known_cost_usd)})" if is_bounded else money(contender.cost_usd)


def _tally(kinds: Mapping[str, int]) -> str:
    return ", ".join(f"{number:,} {kind}" for kind, number in kinds.items()) or NOTHING
