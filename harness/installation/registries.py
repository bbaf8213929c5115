"""How each registry's own client installs a package into a folder, and whether this machine has what that needs."""

from __future__ import annotations

import importlib.metadata
import os
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import NoReturn, Protocol

import orjson

from harness.adapters import Package
from harness.contract.errors import HarnessError
from harness.process.environment import find_executable, search_path
from harness.process.subprocesses import run_subprocess

PROBE_SECONDS = 30

Argv = list[str]


class Registry(Protocol):
    def commands(self, package: Package, version: str | None, folder: Path) -> list[Argv]:
        """What to run to make `folder`. No version means the newest. Raises if this machine lacks a tool."""

    def version_in(self, package: Package, folder: Path) -> str | None:
        """The version that `folder` holds, by the client's own records."""


class Npm:
    def commands(self, package: Package, version: str | None, folder: Path) -> list[Argv]:
        if needed := unmet_node_requirement(package):
            _needs(package, needed)
        npm = on_path("npm") or _needs(package, "npm, and there is no `npm` on PATH")
        options = ["--global", "--prefix", str(folder), "--no-audit", "--no-fund", "--no-update-notifier"]
        return [[npm, "install", *options, f"{package.name}@{version or 'latest'}", *package.companions]]

    def version_in(self, package: Package, folder: Path) -> str | None:
        manifest = folder / "lib" / "node_modules" / package.name / "package.json"
        return orjson.loads(manifest.read_bytes())["version"] if manifest.is_file() else None


class PyPI:
    def commands(self, package: Package, version: str | None, folder: Path) -> list[Argv]:
        python = _find_python(package) or _needs(package, f"{_python_needed(package)}, as `python3.X` on PATH")
        # Isolated, or pip would count what the caller's PYTHONPATH offers as installed.
        pip = [str(folder / "bin" / "python"), "-I", "-m", "pip", "--no-input", "--disable-pip-version-check"]
        return [
            [python, "-I", "-m", "venv", str(folder)],
            [*pip, "install", _pinned(package, version), *package.companions],
        ]

    def version_in(self, package: Package, folder: Path) -> str | None:
        if not (folder / "bin" / "python").exists():  # A virtualenv dies with the Python that made it.
            return None
        name = package.name.partition("[")[0]
        path = [str(site) for site in folder.glob("lib/python*/site-packages")]
        return next((found.version for found in importlib.metadata.distributions(name=name, path=path)), None)


class CondaForge:
    def commands(self, package: Package, version: str | None, folder: Path) -> list[Argv]:
        client = on_path("micromamba") or on_path("mamba") or on_path("conda")
        if client is None:
            _needs(package, "micromamba, mamba or conda on PATH, since it comes from conda-forge")
        options = ["--yes", "--prefix", str(folder), "--override-channels", "--channel", "conda-forge"]
        return [[client, "create", *options, _pinned(package, version), *package.companions]]

    def version_in(self, package: Package, folder: Path) -> str | None:
        records = (record.stem.rsplit("-", 2) for record in folder.glob("conda-meta/*-*-*.json"))
        return next((version for name, version, _build in records if name == package.name), None)


REGISTRIES: Mapping[str, Registry] = {"npm": Npm(), "pypi": PyPI(), "conda-forge": CondaForge()}


def _pinned(package: Package, version: str | None) -> str:
    return f"{package.name}=={version}" if version else package.name


def _needs(package: Package, what: str) -> NoReturn:
    raise HarnessError("launch-failed", f"{package.name} needs {what}.")


def on_path(program: str) -> str | None:
    return find_executable(program, search_path(os.environ))


def unmet_node_requirement(package: Package) -> str | None:
    """What the package needs of Node and does not get, as the end of a sentence. None if all is well."""
    needed = f"Node {package.oldest_runtime} or newer" if package.oldest_runtime else "Node"
    node = on_path("node")
    if node is None:
        return f"{needed}, and there is no `node` on PATH"
    version = _version_of(node)
    if version is None:
        return f"{needed}, and `{node} --version` fails"
    return None if _suits(version, package) else f"{needed}, and {node} is {version}"


def _find_python(package: Package) -> str | None:
    """The running Python if the package runs on it, else the newest on PATH that it does run on."""
    if _suits(".".join(map(str, sys.version_info[:3])), package):
        return sys.executable
    # Each is asked, since a version manager leaves a `python3.X` that fails for every version it has not selected.
    working = ((python, _version_of(python)) for python in _pythons_on_path(package))
    return next((python for python, version in working if version and _suits(version, package)), None)


def _python_needed(package: Package) -> str:
    oldest, newest = package.oldest_runtime, package.newest_runtime
    if oldest and newest:
        return f"Python {oldest}" if oldest == newest else f"Python {oldest} to {newest}"
    return f"Python {oldest} or newer" if oldest else f"Python {newest} or older"


def _pythons_on_path(package: Package) -> list[str]:
    folders = filter(os.path.isabs, search_path(os.environ).split(os.pathsep))
    files = [file for folder in folders for file in Path(folder).glob("python3.*")]
    files.sort(key=lambda file: _numbers(file.name), reverse=True)
    return [str(file) for file in files if re.fullmatch(r"python3\.\d+", file.name) and _suits(file.name, package)]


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
