"""One more run in a process that has already made one."""

from __future__ import annotations

import subprocess
from collections.abc import Iterator
from pathlib import Path

from bench import stubs
from bench.figure import Figure, side_by_side
from harness import run


def measure(folder: Path) -> Iterator[Figure]:
    agent = stubs.agent(folder, "sleep 0.1", stubs.FINISH)
    ours, bare = side_by_side(
        lambda: run(stubs.spec(agent)).raise_for_status(),
        lambda: subprocess.run([agent], input=b"Go.", capture_output=True, check=True),
        rounds=60,
    )
    detail = f"{ours * 1000:.1f} ms; `subprocess.run` {bare * 1000:.1f} ms"
    yield Figure("Warm `run()`, 100 ms agent", ours / bare, 1.05, "x", detail)
