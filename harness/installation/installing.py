"""`install`: from a name to a linked executable."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from harness.adapters import Adapter, Package
from harness.adapters._registry import get_adapter
from harness.contract.checks import check_value, invalid
from harness.contract.data import plain_fields
from harness.contract.errors import HarnessError
from harness.contract.result import SubprocOutcome
from harness.contract.spec import OutputCallback
from harness.installation.install_dir import InstallDir
from harness.installation.registries import REGISTRIES, on_path
from harness.process.folders import installed_programs
from harness.process.subprocesses import run_subprocess

# Only what every client reads as a version: "1.tgz" would be a file to npm, and "1.zip" to pip.
_VERSION = re.compile(r"(?!.*\.(tgz|tar|gz|bz2|xz|zip|whl|conda)$)[0-9][0-9a-z.+-]{0,63}", re.IGNORECASE | re.ASCII)
_LINES_QUOTED = 15


@dataclass(frozen=True, kw_only=True)
class Installed:
    """A CLI in harness's data folder."""

    harness: str
    """Its name, as `RunSpec.harness` takes it."""
    version: str
    """The version that is installed now."""
    path: Path
    """The link to its executable, where runs look after PATH."""
    changed: bool
    """False if this version was there already."""
    shadowed_by: Path | None
    """Another copy, on PATH, which runs will use instead."""

    def to_dict(self) -> dict[str, Any]:
        """Its fields, as JSON holds them."""
        return plain_fields(self)


def install(name: str, *, timeout_seconds: float | None = 1800, on_output: OutputCallback | None = None) -> Installed:
    """Install `NAME`, `NAME@VERSION` or `NAME@latest`. The default is the version that the adapter was verified on.

    The timeout and `on_output` apply to each installer that is run. Another install of the same CLI is waited for.
    Raises `HarnessError` if harness cannot install that CLI, a tool is missing, or the installer fails. A failure or
    Ctrl-C leaves the previous version as it was.
    """
    adapter, package, wanted = _parse(name)
    install_dir = InstallDir(adapter.name, adapter.executable, package)
    try:
        if wanted and install_dir.is_installed(wanted):  # Before the lock, so that a read-only data folder will do.
            return _installed(adapter, wanted, changed=False)
        with install_dir.locked():
            if wanted and install_dir.is_installed(wanted):
                return _installed(adapter, wanted, changed=False)
            copy = install_dir.new_copy()
            run = partial(run_subprocess, cwd=install_dir.folder, timeout_seconds=timeout_seconds, on_output=on_output)
            for argv in REGISTRIES[package.registry].commands(package, wanted, copy):
                _check_installer(name, argv[0], run(argv))
            version = _check_copy(install_dir, package, copy)
            install_dir.publish(copy)
    except OSError as error:
        raise HarnessError(
            "launch-failed", f"{name} could not be installed in {install_dir.folder}: {error}"
        ) from error
    return _installed(adapter, version, changed=True)


def _parse(request: str) -> tuple[Adapter, Package, str | None]:
    """The version is None for the newest."""
    check_value("name", request, str)
    name, has_version, version = request.partition("@")
    adapter = get_adapter(name)
    if adapter.package is None:
        raise HarnessError("unsupported-capability", f"harness cannot install {name}. {adapter.install_hint}".strip())
    if not has_version:
        return adapter, adapter.package, adapter.version
    if version != "latest" and not _VERSION.fullmatch(version):
        invalid("version", f"expected 'latest' or a version such as {adapter.version or '1.2.3'!r}, got {version!r}")
    return adapter, adapter.package, None if version == "latest" else version


def _check_installer(name: str, installer: str, outcome: SubprocOutcome) -> None:
    if outcome.exit_code == 0 and outcome.termination == "exited":
        return
    if outcome.timed_out:
        ending = "timed out"
    else:
        ending = outcome.launch_error or outcome.callback_error or f"exited with {outcome.signal or outcome.exit_code}"
    last_lines = (outcome.stderr.strip() or outcome.stdout.strip()).splitlines()[-_LINES_QUOTED:]
    summary = f"{name} could not be installed. {os.path.basename(installer)}: {ending}"
    raise HarnessError("launch-failed", "\n".join([summary, *last_lines]))


def _check_copy(install_dir: InstallDir, package: Package, copy: Path) -> str:
    """The version that the installer left there."""
    version = install_dir.version_in(copy)
    if version is None:
        raise HarnessError("launch-failed", f"The installer reported success, but did not install {package.name}.")
    if missing := install_dir.missing_from(copy):
        raise HarnessError("launch-failed", f"{package.name} {version} provides no program named {missing[0]!r}.")
    return version


def _installed(adapter: Adapter, version: str, *, changed: bool) -> Installed:
    path, other = installed_programs() / adapter.executable, on_path(adapter.executable)
    shadowed_by = Path(other) if other and not path.samefile(other) else None
    return Installed(harness=adapter.name, version=version, path=path, changed=changed, shadowed_by=shadowed_by)
