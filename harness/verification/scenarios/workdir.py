"""A small project for an agent to work in, and what has changed in it since."""

from __future__ import annotations

import os
import shutil
from collections.abc import Mapping
from pathlib import Path

from harness.contract.errors import HarnessError
from harness.process.subprocesses import run_subprocess

# A CLI may keep objects, refs and notes of its own inside .git. These parts, and the index, are the user's.
_USERS_PART_OF_GIT = ("HEAD", "config", "hooks", "info", "refs/heads", "refs/tags", "refs/stash")
_IDENTITY = ("-c", "user.name=harness", "-c", "user.email=harness@example.invalid")


class Workdir:
    def __init__(self, path: Path, files: Mapping[str, str], *, repository: bool) -> None:
        """With `repository` the files are committed, provided that git is installed."""
        self.path = path
        for name, content in files.items():
            (path / name).parent.mkdir(parents=True, exist_ok=True)
            (path / name).write_text(content)
        self._is_repository = repository and shutil.which("git") is not None
        if self._is_repository:
            self._git("init", "--quiet")
            self._git("add", ".")
            self._git(*_IDENTITY, "commit", "--quiet", "--message", "Start")
        self._at_first = self._state()

    def read(self, name: str) -> str | None:
        file = self.path / name
        return file.read_text(errors="replace") if file.is_file() else None

    def changes(self) -> list[str]:
        """Every path that was made, removed, staged, or changed in bytes or mode."""
        before, now = self._at_first, self._state()
        return sorted(name for name in before.keys() | now.keys() if before.get(name) != now.get(name))

    def _state(self) -> dict[str, object]:
        paths = {str(path.relative_to(self.path)): path for path in self.path.rglob("*")}
        state: dict[str, object] = {name: _identity(path) for name, path in paths.items() if self._is_users(name)}
        if self._is_repository:
            state[".git/index"] = self._git("ls-files", "--stage")
        return state

    def _is_users(self, name: str) -> bool:
        if not (self._is_repository and name.startswith(".git/")):
            return True
        return any(Path(name).is_relative_to(f".git/{part}") for part in _USERS_PART_OF_GIT)

    def _git(self, *arguments: str) -> str:
        # A bare environment, so that neither the user's settings nor an enclosing repository has a say.
        environment = {"PATH": os.environ.get("PATH", os.defpath), "GIT_CONFIG_NOSYSTEM": "1"}
        outcome = run_subprocess(["git", *arguments], cwd=self.path, extra_env=environment, inherit_env=False)
        if outcome.exit_code != 0:
            raise HarnessError("launch-failed", f"git {' '.join(arguments)} failed: {outcome.stderr.strip()}")
        return outcome.stdout


def _identity(path: Path) -> tuple[int, bytes | None]:
    return path.lstat().st_mode, path.read_bytes() if path.is_file() else None
