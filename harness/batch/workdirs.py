"""Copying a workdir so that no link, and no git metadata, leads from the copy back to the original."""

from __future__ import annotations

import os
import shutil
import stat
import subprocess
from collections.abc import Collection
from pathlib import Path

from harness.batch.diffs import git_environment

_GIT_FILE_PREFIX = b"gitdir: "
# What ties a repository to working trees that are somewhere else.
_WORKTREE_TIES = ("worktrees", "commondir", "gitdir", "locked")


def copy_workdir(original: Path, copy: Path, *, without: Collection[Path]) -> None:
    """`original` and the folders to leave out are real paths. Raises `OSError`."""
    _Copier(without).copy_tree(original, copy)


class _Copier:
    def __init__(self, without: Collection[Path]) -> None:
        self._without = without
        self._copies: dict[Path, Path] = {}
        """Where each tree went: the workdir, and the folders outside it that its links lead to."""

    def copy_tree(self, source: Path, copy: Path) -> None:
        self._copies[source] = copy
        self._copy_folder(source, copy)

    def _copy_folder(self, source: Path, copy: Path, *, skipping: Collection[str] = ()) -> None:
        copy.mkdir(exist_ok=True)
        for path in source.iterdir():
            if path.name not in skipping and path not in self._without:
                self._copy_entry(path, copy / path.name)
        copy.chmod(stat.S_IMODE(source.stat().st_mode) | stat.S_IRWXU)

    def _copy_entry(self, source: Path, copy: Path) -> None:
        """Sockets, pipes and devices are left out."""
        mode = source.lstat().st_mode
        if source.name == ".git" and (git_folder := _git_folder(source)):
            self._copy_repository(git_folder, copy)
        elif stat.S_ISLNK(mode):
            self._copy_link(source, copy)
        elif stat.S_ISDIR(mode):
            self._copy_folder(source, copy)
        elif stat.S_ISREG(mode):
            shutil.copy2(source, copy)

    def _copy_link(self, link: Path, copy: Path) -> None:
        written, target = link.readlink(), Path(os.path.realpath(link))
        if not written.is_absolute() and ".." not in written.parts:
            copy.symlink_to(written)  # It leads downwards, and any link on its way is itself made safe.
        elif tree := next((tree for tree in self._copies if target.is_relative_to(tree)), None):
            copy.symlink_to(os.path.relpath(self._copies[tree] / target.relative_to(tree), copy.parent))
        elif any(tree.is_relative_to(target) for tree in self._copies):
            raise OSError(f"{link} leads to {target}, a folder that contains it")
        elif target.is_dir():
            self.copy_tree(target, copy)
        elif target.is_file() and not os.access(target, os.X_OK):
            shutil.copy2(target, copy)
        else:
            copy.symlink_to(target)  # Such as a virtualenv's `python`, which works only where it is.

    def _copy_repository(self, git_folder: Path, copy: Path) -> None:
        """A linked worktree or a submodule becomes a repository of its own."""
        if (pointer := git_folder / "commondir").is_file():
            shared = (git_folder / os.fsdecode(pointer.read_bytes().strip())).resolve()
            self._copy_folder(shared, copy, skipping=(*_WORKTREE_TIES, "HEAD", "index", "config.worktree"))
        self._copy_folder(git_folder, copy, skipping=_WORKTREE_TIES)
        for config in (copy / "config", copy / "config.worktree"):
            settings = config.read_bytes().lower() if config.is_file() else b""
            for key, sign in (("core.worktree", b"worktree"), ("core.bare", b"bare = true")):
                if sign in settings:
                    unset = ["git", "config", "--file", str(config), "--unset-all", key]
                    subprocess.run(unset, cwd="/", env=git_environment(), capture_output=True)


def _git_folder(dot_git: Path) -> Path | None:
    """The folder that a `.git` is, or names."""
    if dot_git.is_dir():
        return dot_git.resolve()
    if dot_git.is_file() and (content := dot_git.read_bytes()).startswith(_GIT_FILE_PREFIX):
        return (dot_git.parent / os.fsdecode(content.removeprefix(_GIT_FILE_PREFIX).strip())).resolve()
    return None
