"""How each registry's own client fills a folder with a package, and its programs into `bin` there."""

from __future__ import annotations

import importlib.metadata
from collections.abc import Mapping
from pathlib import Path
from typing import NoReturn, Protocol

import orjson

from harness.adapters import Package
from harness.contract.errors import HarnessError
from harness.installation.runtimes import find_python, node_shortfall, on_path, python_needed

Argv = list[str]


class Registry(Protocol):
    def commands(self, package: Package, version: str | None, folder: Path) -> list[Argv]:
        """What to run to make `folder`. No version means the newest. Raises if this machine lacks a tool."""

    def version_in(self, package: Package, folder: Path) -> str | None:
        """The version that `folder` holds, by the client's own records."""


class Npm:
    def commands(self, package: Package, version: str | None, folder: Path) -> list[Argv]:
        if shortfall := node_shortfall(package):
            _needs(package, shortfall)
        npm = on_path("npm") or _needs(package, "npm, and there is no `npm` on PATH")
        options = ["--global", "--prefix", str(folder), "--no-audit", "--no-fund", "--no-update-notifier"]
        return [[npm, "install", *options, f"{package.name}@{version or 'latest'}", *package.companions]]

    def version_in(self, package: Package, folder: Path) -> str | None:
        manifest = folder / "lib" / "node_modules" / package.name / "package.json"
        return orjson.loads(manifest.read_bytes())["version"] if manifest.is_file() else None


class PyPI:
    def commands(self, package: Package, version: str | None, folder: Path) -> list[Argv]:
        python = find_python(package) or _needs(package, f"{python_needed(package)}, as `python3.X` on PATH")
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
