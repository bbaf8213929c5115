"""What changed in a workdir, by git with an index and objects of our own. The workdir needs no repository.

A snapshot has every file of the snapshot before it, every file that a repository in the workdir tracks, and every
other file that was not ignored when the baseline was taken. We choose those files, and enter each new one in our
index as empty. `git add --update` then reads what is really there, and drops what is not.

The workdir's own repositories are only asked what they track. Nothing is written to them.
"""

from __future__ import annotations

import os
import tempfile
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from harness.records.storage import open_private
from harness.workspace.git import Git, GitError
from harness.workspace.ignore_rules import combine_rules

_EMPTY_FILE = "100644 e69de29bb2d1d6434b8b29ae775ad8c2e48c5391"
_BYTES_AS_THEY_ARE = "* -text -eol -ident -filter -working-tree-encoding !diff\n"
_IGNORE_FILE = ".gitignore"


class Baseline:
    """A workdir's files at one moment, kept in the new folder `store`. It raises OSError as `Git` does."""

    def __init__(self, workdir: Path, store: Path, cancel: threading.Event) -> None:
        self._workdir, self._store, self._cancel = workdir, store, cancel
        self._repositories = {""}
        """The folders that have, or may get, a `.git`. Each but the first ends in a slash."""
        (store / "objects").mkdir(parents=True)
        with self._git() as git:
            self._rules = self._read_rules(git)
            self._snapshot(git)
            self._tree = git.run("write-tree")

    def write_diff(self, patch: Path) -> None:
        """Write all that has changed since, as a patch for `git apply`."""
        with self._git() as git, open(open_private(patch, os.O_WRONLY | os.O_TRUNC), "wb") as file:
            self._enter(git, self._tracked(self._repositories, besides=git.names("ls-files", "-z")))
            self._snapshot(git)
            git.write(file, "diff-index", "--cached", "--patch", "--binary", "--find-renames", self._tree)

    @contextmanager
    def _git(self) -> Iterator[Git]:
        """With a new repository each time, since an agent could have configured one that existed while it ran."""
        if not self._workdir.is_dir():
            raise OSError("the workdir is gone")
        with tempfile.TemporaryDirectory(dir=self._store) as name:
            for folder in ("refs", "info"):
                Path(name, folder).mkdir()
            Path(name, "HEAD").write_text("ref: refs/heads/main\n")
            Path(name, "info", "attributes").write_text(_BYTES_AS_THEY_ARE)
            ours = {"GIT_INDEX_FILE": self._store / "index", "GIT_OBJECT_DIRECTORY": self._store / "objects"}
            yield Git(self._workdir, {"GIT_DIR": name, "GIT_WORK_TREE": self._workdir, **ours}, self._cancel)

    def _read_rules(self, git: Git) -> bytes:
        """Each repository's `info/exclude`, and each `.gitignore` that git would read, even one that names itself."""
        self._enter(git, self._tracked([""]))
        names = self._list(git, "--cached", f"--exclude-per-directory={_IGNORE_FILE}", f"--exclude=!{_IGNORE_FILE}")
        files = [
            (folder, self._workdir / folder / path)
            for folder in self._repositories
            if (path := self._ask(folder, "rev-parse", "--git-path", "info/exclude"))
        ]
        for name in names:
            if os.path.basename(name) == _IGNORE_FILE and not (self._workdir / name).is_symlink():
                files.append((name.removesuffix(_IGNORE_FILE), self._workdir / name))
        return combine_rules(files)

    def _snapshot(self, git: Git) -> None:
        (rules := Path(git.variables["GIT_DIR"], "rules")).write_bytes(self._rules)
        self._enter(git, filter(self._is_readable, self._list(git, f"--exclude-from={rules}")))
        git.run("-c", "core.looseCompression=1", "add", "--update", "--ignore-errors", tolerating=1)

    def _list(self, git: Git, *options: str) -> list[str]:
        """The files that our index lacks, also in nested repositories, whose tracked files are entered on the way."""
        opened: set[str] = set()
        while True:
            names = git.names("ls-files", "-z", "--others", *options)
            if not (nested := {name for name in names if name.endswith("/")} - opened):
                return [name for name in names if name not in opened]
            opened |= nested
            self._repositories |= nested
            # Git looks inside a nested repository only if the index has a path there.
            self._enter(git, [*(f"{folder}.placeholder" for folder in nested), *self._tracked(nested)])

    def _tracked(self, folders: Iterable[str], *, besides: Iterable[str] = ()) -> list[str]:
        """The files that the repositories in these folders, and their submodules, track."""
        known, found, waiting = set(besides), [], list(folders)
        while waiting:
            folder = waiting.pop()
            for entry in self._ask(folder, "ls-files", "-z", "--stage").split("\0")[:-1]:
                name = folder + entry.partition("\t")[2]
                if entry.startswith("160000") and f"{name}/" not in self._repositories:
                    self._repositories.add(f"{name}/")
                    waiting.append(f"{name}/")
                elif name not in known and self._is_readable(name):
                    found.append(name)
        return found

    def _ask(self, folder: str, *question: str) -> str:
        """The answer of the repository in `folder`. It is "" if there is none, or it is broken."""
        work_tree = self._workdir / folder
        try:
            return Git.of(work_tree, self._cancel).run(*question) if os.path.exists(work_tree / ".git") else ""
        except GitError:
            return ""

    def _is_readable(self, name: str) -> bool:
        path = os.path.join(self._workdir, name)
        return os.path.islink(path) or (os.path.isfile(path) and os.access(path, os.R_OK))

    def _enter(self, git: Git, names: Iterable[str]) -> None:
        git.feed("update-index", "-z", "--index-info", records=(f"{_EMPTY_FILE}\t{name}" for name in names))
