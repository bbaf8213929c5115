"""The files that an agent carries: reading them without leaving its folder, and writing them out again."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from harness.contract.checks import invalid
from harness.documents.reading import read_text

MAX_BYTES = 64 << 20
MAX_ENTRIES = 10_000
MAX_DEPTH = 32
_IGNORED = frozenset({".git", ".DS_Store", "__pycache__"})


@dataclass(frozen=True)
class File:
    """A file that an agent or a skill carries."""

    content: bytes = field(repr=False)
    executable: bool = False
    """Whether it is written as a program."""


class Tree:
    """A folder that is being read. Nothing outside it is, and only so much of it."""

    def __init__(self, root: Path) -> None:
        if not os.path.isdir(root):
            invalid(str(root), "is not a folder" if os.path.exists(root) else "does not exist")
        self._root, self._real_root = root, os.path.realpath(root)
        self._entries = self._bytes = 0
        self.warnings: list[str] = []
        """About the files that have been read from it."""

    def children(self, folder: Path) -> list[Path]:
        """What is in a folder, sorted. A folder that does not exist has nothing."""
        if not os.path.lexists(folder):
            return []
        with naming_faults(folder):
            self._inspect(folder)
            return [folder / name for name in sorted(os.listdir(folder)) if name not in _IGNORED]

    def text(self, path: Path) -> str:
        with naming_faults(path):
            self._inspect_file(path)
        return read_text(path)

    def files(self, folder: Path) -> dict[str, File]:
        """Every file under a folder, by its path from there."""
        files: dict[str, File] = {}
        for path in self.children(folder):
            if os.path.isdir(path):
                files |= {f"{path.name}/{name}": file for name, file in self.files(path).items()}
            else:
                with naming_faults(path):
                    is_executable = bool(self._inspect_file(path).st_mode & stat.S_IXUSR)
                    files[path.name] = File(path.read_bytes(), is_executable)
        return files

    def _inspect(self, path: Path) -> os.stat_result:
        if not Path(os.path.realpath(path)).is_relative_to(self._real_root):
            invalid(str(path), f"is a link that leaves the folder {self._root}")
        if len(path.parts) - len(self._root.parts) > MAX_DEPTH:
            invalid(str(path), f"is more than {MAX_DEPTH} folders deep")
        self._entries += 1
        if self._entries > MAX_ENTRIES:
            invalid(str(self._root), f"has more than {MAX_ENTRIES:,} files and folders")
        return path.stat()

    def _inspect_file(self, path: Path) -> os.stat_result:
        status = self._inspect(path)
        if not stat.S_ISREG(status.st_mode):
            invalid(str(path), "is not a regular file")
        self._bytes += status.st_size
        if self._bytes > MAX_BYTES:
            invalid(str(path), f"takes the agent over the limit of {MAX_BYTES >> 20} MiB")
        return status


def write_files(root: Path, files: Mapping[str, File]) -> None:
    """Each file appears whole or not at all, and takes the place of whatever has its name."""
    for name, file in files.items():
        path = root / name
        partial = path.with_name(f".{os.urandom(6).hex()}.partial")
        with naming_faults(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                partial.touch(0o777 if file.executable else 0o666, exist_ok=False)
                partial.write_bytes(file.content)
                partial.replace(path)
            finally:
                partial.unlink(missing_ok=True)


def under(folder: str, files: Mapping[str, File]) -> dict[str, File]:
    return {f"{folder}/{name}": file for name, file in files.items()}


def is_inner_path(name: str) -> bool:
    """Whether a path stays below the folder that it is joined to."""
    return "\0" not in name and not {"", ".", ".."} & set(name.split("/"))


@contextmanager
def naming_faults(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        invalid(str(path), error.strerror or str(error))
