"""Runs each benchmark in a process of its own, and prints one table. Exits 1 if a target is missed."""

from __future__ import annotations

import multiprocessing
import os
import pkgutil
import platform
import resource
import sys
from concurrent.futures import ProcessPoolExecutor

from bench import cases


def main(wanted: list[str]) -> int:
    known = [module.name for module in pkgutil.iter_modules(cases.__path__)]
    if unknown := set(wanted) - set(known):
        sys.exit(f"unknown benchmark {', '.join(sorted(unknown))}; choose from: {', '.join(known)}")
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, 10240), hard))
    system = f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores"
    print(f"Python {platform.python_version()}, {system}, load {os.getloadavg()[0]:.1f}\n")
    print("| What | Measured | Target | Met | Detail |\n|---|---|---|---|---|")
    all_met = True
    for name in wanted or known:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh_process:
            for figure in fresh_process.submit(cases.measure, name).result():
                print(figure.row(), flush=True)
                all_met &= figure.is_met
    return 0 if all_met else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
