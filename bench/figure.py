"""A measurement and its target."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable
from typing import NamedTuple


class Figure(NamedTuple):
    what: str
    value: float
    at_most: float
    unit: str
    detail: str = ""

    @property
    def is_met(self) -> bool:
        return self.value <= self.at_most

    def row(self) -> str:
        measured, target = f"{self.value:.4g}{self.unit}", f"at most {self.at_most:g}{self.unit}"
        return f"| {self.what} | {measured} | {target} | {'yes' if self.is_met else 'MISSED'} | {self.detail} |"


def timed(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def side_by_side(ours: Callable[[], object], theirs: Callable[[], object], rounds: int) -> tuple[float, float]:
    """Median seconds of each. They take turns, so that a change in the machine's load touches both alike."""
    times = [(timed(ours), timed(theirs)) for _ in range(rounds + 1)][1:]  # The first round fills caches.
    return statistics.median(first for first, _ in times), statistics.median(second for _, second in times)
