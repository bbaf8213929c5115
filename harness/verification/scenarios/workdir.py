"""A small project for an agent to work in, and what has changed in it since."""

from __future__ import annotations

import shutil
from collections.abc import Mapping
from pathlib import Path

from harness.contract.errors import HarnessError
from harness.workspace.git import Git

# A CLI may keep objects, refs and notes of its own inside .git. These parts, and the index, are the user's.
_USERS_PART_OF_GIT = ("HEAD", "config", "hooks", "info", "refs/heads", "refs/tags", "refs/stash")
_IDENTITY = ("-c", "user.name=harness", "-c", "user.email=harness@example.invalid")


class Workdir:
    def __init__(self, path: Path, *, is_repository: bool) -> None:
        """Watch a folder that exists."""
        self.path, self._is_repository = path, is_repository
        self._at_first = self._state()

    @classmethod
    def create(cls, path: Path, files: Mapping[str, str], *, repository: bool) -> Workdir:
        """With `repository` the files are committed, provided that git is installed."""
        for name, content in files.items():
            (path / name).parent.mkdir(parents=True, exist_ok=True)
            (path / name).write_text(content)
        if is_repository := repository and shutil.which("git") is not None:
            _git(path, "init", "--quiet")
            _git(path, "add", ".")
            _git(path, *_IDENTITY, "commit", "--quiet", "--message", "Start")
        return cls(path, is_repository=is_repository)

    def add_worktree(self, name: str) -> Workdir:
        """The same project in a folder beside this one: a linked worktree, or without git a copy."""
        path = self.path.with_name(name)
        if self._is_repository:
            _git(self.path, "worktree", "add", "--quiet", "--detach", str(path))
        else:
            shutil.copytree(self.path, path)
        return Workdir(path, is_repository=self._is_repository)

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
            state[".git/index"] = _git(self.path, "ls-files", "--stage")
        return state

    def _is_users(self, name: str) -> bool:
        if not (self._is_repository and name.startswith(".git/")):
            return True
        return any(Path(name).is_relative_to(f".git/{part}") for part in _USERS_PART_OF_GIT)


def _git(folder: Path, *arguments: str) -> str:
    try:
        return Git(folder).run(*arguments)
    except OSError as error:
        raise HarnessError("launch-failed", str(error)) from error


def _identity(path: Path) -> tuple[int, bytes | None]:
    return path.lstat().st_mode, path.read_bytes() if path.is_file() else None
