"""The digest that binds a run to the source of its program."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable, Iterator
from pathlib import Path

# What tools make or download, and answers for tests.
_NOT_SOURCE = frozenset({"__pycache__", "node_modules", "target", "venv", "fixtures"})


def digest_of_source(path: Path, is_source: Callable[[Path], bool]) -> str:
    """Of one file, or of the names and contents of a folder's source files. Hidden folders are passed over.

    A program may write beside itself, so `is_source` should admit only what its author writes.
    """
    files = sorted(filter(is_source, _files_under(path))) if path.is_dir() else [path]
    digest = hashlib.sha256()
    for file in files:
        content = file.read_bytes().replace(b"\r\n", b"\n")  # A checkout may change these, and nothing else.
        digest.update(os.fsencode(file.relative_to(path)) + b"\0" + hashlib.sha256(content).digest())
    return f"sha256:{digest.hexdigest()}"


def _files_under(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".") and name not in _NOT_SOURCE]
        yield from filter(Path.is_file, (Path(parent, name) for name in names))
