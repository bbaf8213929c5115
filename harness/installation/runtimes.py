"""Whether this machine has the Node or Python that a package needs."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from harness.adapters import Package
from harness.process.environment import find_executable, search_path
from harness.process.subprocesses import run_subprocess

PROBE_SECONDS = 30


def on_path(program: str) -> str | None:
    return find_executable(program, search_path(os.environ))


def node_shortfall(package: Package) -> str | None:
    """What the package needs of Node and does not get, as the end of a sentence. None if all is well."""
    needed = f"Node {package.oldest_runtime} or newer" if package.oldest_runtime else "Node"
    node = on_path("node")
    if node is None:
        return f"{needed}, and there is no `node` on PATH"
    version = _version_of(node)
    if version is None:
        return f"{needed}, and `{node} --version` fails"
    return None if _suits(version, package) else f"{needed}, and {node} is {version}"


def find_python(package: Package) -> str | None:
    """The running Python if the package runs on it, else the newest on PATH that it does run on."""
    if _suits(".".join(map(str, sys.version_info[:3])), package):
        return sys.executable
    # Each is asked, since a version manager leaves a `python3.X` that fails for every version it has not selected.
    working = ((python, _version_of(python)) for python in _pythons_on_path(package))
    return next((python for python, version in working if version and _suits(version, package)), None)


def python_needed(package: Package) -> str:
    oldest, newest = package.oldest_runtime, package.newest_runtime
    if oldest and newest:
        return f"Python {oldest}" if oldest == newest else f"Python {oldest} to {newest}"
    return f"Python {oldest} or newer" if oldest else f"Python {newest} or older"


def _pythons_on_path(package: Package) -> list[str]:
    newest_first = sorted(_named_pythons(), key=lambda python: _numbers(python.name), reverse=True)
    return [str(python) for python in newest_first if _suits(python.name, package)]


def _named_pythons() -> Iterator[Path]:
    for folder in filter(os.path.isabs, search_path(os.environ).split(os.pathsep)):
        yield from (file for file in Path(folder).glob("python3.*") if re.fullmatch(r"python3\.\d+", file.name))


def _version_of(runtime: str) -> str | None:
    outcome = run_subprocess([runtime, "--version"], cwd="/", timeout_seconds=PROBE_SECONDS)
    found = re.search(r"\d+(\.\d+)+", outcome.stdout)
    return found[0] if found and outcome.exit_code == 0 else None


def _suits(version: str, package: Package) -> bool:
    """Each bound is compared as far as both go, so 3.12.4 is within a newest of "3.12"."""
    numbers, oldest, newest = map(_numbers, (version, package.oldest_runtime or "", package.newest_runtime or ""))
    return numbers >= oldest[: len(numbers)] and numbers[: len(newest)] <= newest


def _numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)]
