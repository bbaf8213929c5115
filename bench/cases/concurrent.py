"""Many async runs at once."""

from __future__ import annotations

import asyncio
import threading
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from bench import stubs
from bench.figure import Figure
from harness import RunSpec, run_async

_RUNS = 500


def measure(folder: Path) -> Iterator[Figure]:
    spec = stubs.spec(stubs.agent(folder, "sleep 5", stubs.FINISH))
    one, many = asyncio.run(_seconds_for(spec, 1)), asyncio.run(_seconds_for(spec, _RUNS))
    yield Figure(f"{_RUNS} `run_async` at once, 5 s agent", many / one, 1.6, "x", f"{many:.2f} s; one {one:.2f} s")
    megabytes, threads = asyncio.run(_footprint(stubs.spec(stubs.agent(folder, "echo", "exec sleep 120"))))
    yield Figure("Memory a run: caller, server and keeper", megabytes / _RUNS, 2, " MB", "proportional set size")
    yield Figure(f"Threads added by {_RUNS} runs", threads, 0, "")


async def _seconds_for(spec: RunSpec, runs: int) -> float:
    began = time.perf_counter()
    for result in await asyncio.gather(*(run_async(spec) for _ in range(runs))):
        result.raise_for_status()
    return time.perf_counter() - began


async def _footprint(spec: RunSpec) -> tuple[float, int]:
    started: list[object] = []
    memory, threads = _own_megabytes(), threading.active_count()
    spec = replace(spec, on_output=lambda *_: started.append(None))
    runs = [asyncio.create_task(run_async(spec)) for _ in range(_RUNS)]
    while len(started) < _RUNS and not any(run.done() for run in runs):
        await asyncio.sleep(0.1)
    footprint = _own_megabytes() - memory, threading.active_count() - threads
    for run in runs:
        run.cancel()
    await asyncio.wait(runs)
    return footprint


def _own_megabytes() -> float:
    memory = (process.memory_full_info() for process in stubs.own_processes())
    return sum(getattr(used, "pss", used.uss) for used in memory) / 1e6
