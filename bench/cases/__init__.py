"""One benchmark a file. Each has `measure(folder)`, which yields Figures."""

from __future__ import annotations

import importlib
import os
import tempfile
from pathlib import Path

from bench.figure import Figure


def measure(name: str) -> list[Figure]:
    with tempfile.TemporaryDirectory(prefix="harness-bench-") as folder:
        os.environ["HARNESS_STATE_DIR"] = os.path.join(folder, "state")
        return list(importlib.import_module(f"{__name__}.{name}").measure(Path(folder)))
