"""A tree's ignore files as one list of patterns, which stays as it is when an agent edits or adds such a file."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from pathlib import Path

from harness.process.keeper.safe_git import literal_pattern


def combine_rules(files: Iterable[tuple[str, Path]]) -> bytes:
    """For `git ls-files --exclude-from`.

    Each file comes with the folder that it rules, which is "" or ends in a slash. A deeper one outranks those above
    it, and of two for one folder, the later does.
    """
    in_order = sorted(files, key=lambda file: file[0].count("/"))
    patterns = (_from_root(folder, pattern) for folder, path in in_order for pattern in _patterns_in(path))
    return os.fsencode("".join(f"{pattern}\n" for pattern in patterns))


def _patterns_in(path: Path) -> list[str]:
    if not (path.is_file() and os.access(path, os.R_OK)):
        return []
    lines = re.split(r"\r?\n", os.fsdecode(path.read_bytes()).removeprefix("\ufeff") + "\n")
    return [line for line in lines if line.removeprefix("!").strip(" /") and not line.startswith("#")]


def _from_root(folder: str, pattern: str) -> str:
    """A pattern with a slash before its end is relative to its own folder. Any other matches at every depth."""
    if not folder:
        return pattern
    negation, rest = ("!", pattern[1:]) if pattern.startswith("!") else ("", pattern)
    is_anchored = "/" in rest.rstrip(" ").removesuffix("/")
    return f"{negation}/{literal_pattern(folder)}{rest.removeprefix('/') if is_anchored else f'**/{rest}'}"
