"""From setting `cancel` to the call's return, by when the tree is empty."""

from __future__ import annotations

import random
import statistics
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from bench import stubs
from bench.figure import Figure
from harness import run

_RUNS = 300


def measure(folder: Path) -> Iterator[Figure]:
    agent = stubs.agent(folder, "sleep 60 &", "sleep 60 &", "echo", "wait")
    milliseconds = [_one_cancel(agent) * 1000 for _ in range(_RUNS)]
    detail = f"median {statistics.median(milliseconds):.0f} ms over {_RUNS} runs of three processes"
    yield Figure("Cancel to empty tree, p99", statistics.quantiles(milliseconds, n=100)[98], 100, " ms", detail)


def _one_cancel(agent: Path) -> float:
    cancel, cancelled_at = threading.Event(), []

    def cancel_soon(*_: object) -> None:
        time.sleep(random.uniform(0, 0.05))  # At any phase of the poller.
        cancelled_at.append(time.perf_counter())
        cancel.set()

    assert run(stubs.spec(agent, cancel=cancel, on_output=cancel_soon)).termination == "cancelled"
    return time.perf_counter() - cancelled_at[0]
