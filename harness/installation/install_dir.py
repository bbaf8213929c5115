"""Where one CLI is kept, and how a new copy replaces the old in a single step.

    bin/PROGRAM         -> ../clis/NAME/current/bin/PROGRAM
    clis/NAME/current   -> DIGEST-RANDOM
    clis/NAME/lock

A copy is built where it will stay, since virtualenvs and conda prefixes cannot be moved. Nothing leads to it
until `current` does, so an install that dies leaves only a folder for the next one to sweep away.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import secrets
import shlex
import shutil
from collections.abc import Iterator
from pathlib import Path

from harness.adapters import Package
from harness.installation.registries import REGISTRIES
from harness.process.file_lock import locked
from harness.process.folders import data_folder, installed_programs


class InstallDir:
    def __init__(self, name: str, executable: str, package: Package) -> None:
        self.folder = data_folder() / "clis" / name
        self.current = self.folder / "current"
        self._executable, self._package = executable, package
        self._programs = (executable, package.interpreter) if package.interpreter else (executable,)
        requirements = "\n".join([package.registry, package.name, *package.companions])
        self._requirements_digest = hashlib.sha256(requirements.encode()).hexdigest()[:8]

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Wait for any other install of this CLI. Copies that are not current go, both before and after."""
        self.folder.mkdir(parents=True, exist_ok=True)
        with locked(self.folder / "lock"):
            self._sweep()
            try:
                yield
            finally:
                self._sweep()

    def new_copy(self) -> Path:
        return self.folder / f"{self._requirements_digest}-{secrets.token_hex(4)}"

    def missing_from(self, copy: Path) -> list[str]:
        return [program for program in self._programs if not os.access(copy / "bin" / program, os.X_OK)]

    def version_in(self, copy: Path) -> str | None:
        return REGISTRIES[self._package.registry].version_in(self._package, copy)

    def is_installed(self, version: str) -> bool:
        """Whether the current copy is this version, made from the same requirements, and every program is linked."""
        is_linked = all(os.access(installed_programs() / program, os.X_OK) for program in self._programs)
        is_whole = (
            is_linked
            and not self.missing_from(self.current)
            and self._current_name().startswith(self._requirements_digest)
        )
        return is_whole and self.version_in(self.current) == version

    def publish(self, copy: Path) -> None:
        if self._package.interpreter:
            _bind(copy / "bin" / self._executable, copy / "bin" / self._package.interpreter)
        programs = installed_programs()
        programs.mkdir(exist_ok=True)
        target = Path(os.path.relpath(self.current.parent.resolve(), programs.resolve()), self.current.name, "bin")
        for link in programs.iterdir():
            if link.name not in self._programs and link.is_symlink() and link.readlink().parent == target:
                link.unlink()
        self._point(self.current, Path(copy.name))
        for program in self._programs:
            self._point(programs / program, target / program)

    def _point(self, link: Path, target: Path) -> None:
        draft = self.folder / "link"
        draft.unlink(missing_ok=True)
        draft.symlink_to(target)
        draft.replace(link)

    def _current_name(self) -> str:
        return self.current.resolve().name

    def _sweep(self) -> None:
        for copy in self.folder.glob("*-*"):
            if copy.name != self._current_name():
                shutil.rmtree(copy, ignore_errors=True)  # Whatever resists is tried again next time.


def _bind(program: Path, interpreter: Path) -> None:
    """Its own `#!/usr/bin/env` would take any version from PATH, and a `#!` with our path may not hold a space."""
    script = program.rename(program.with_name(f"{program.name}-script")).resolve()
    program.write_text(f'#!/bin/sh\nexec {shlex.join([str(interpreter), str(script)])} "$@"\n')
    program.chmod(script.stat().st_mode)
