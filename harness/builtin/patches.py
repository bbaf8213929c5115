"""A patch: one passage of a file swapped for another. No I/O.

The new file is put together from the lines of the diff, so what a person is shown is what gets written.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import takewhile
from operator import eq
from typing import Literal, NamedTuple

from harness.builtin.errors import ToolError
from harness.builtin.workspace import TextFile

MAX_PASSAGE_LINES = 500
MAX_DIFF_CHARACTERS = 100_000
_CONTEXT_LINES = 3


class DiffLine(NamedTuple):
    mark: Literal[" ", "-", "+"]
    text: str
    """With its line end, if it has one."""


@dataclass(frozen=True)
class Patch:
    path: str
    before: list[str]
    """The lines in front of the diff."""
    diff: list[DiffLine]
    after: list[str]

    @property
    def result(self) -> str:
        return "".join([*self.before, *(line.text for line in self.diff if line.mark != "-"), *self.after])

    @property
    def headline(self) -> str:
        marks = [line.mark for line in self.diff]
        first_change = len(self.before) + next(number for number, mark in enumerate(marks, 1) if mark != " ")
        return f"{self.path} at line {first_change} (+{marks.count('+')} -{marks.count('-')})"


def make_patch(file: TextFile, old_text: str, new_text: str) -> Patch:
    """LF and CRLF match each other. A line that stays keeps its end, and a new one takes its neighbour's."""
    text, old_text, new_text = (part.replace("\r\n", "\n") for part in (file.text, old_text, new_text))
    _check(text, old_text, new_text)
    lines, old, new = _split(file.text), _split(text), _split(text.replace(old_text, new_text, 1))
    same_start = _count_alike(old, new)
    same_end = _count_alike(old[same_start:][::-1], new[same_start:][::-1])
    start, rest = max(same_start - _CONTEXT_LINES, 0), max(same_end - _CONTEXT_LINES, 0)
    end = len(old) - rest
    diff = list(_diff(lines[start:end], new[start : len(new) - rest]))
    if sum(len(line.text) for line in diff) > MAX_DIFF_CHARACTERS:
        raise ToolError("the lines there are too long for a person to check a diff of them")
    return Patch(file.path, lines[:start], diff, lines[end:])


def _check(text: str, old_text: str, new_text: str) -> None:
    if (found := text.find(old_text)) < 0:
        raise ToolError("old_text is not in the file. Read it again, and copy the passage exactly")
    if found != text.rfind(old_text):
        raise ToolError("old_text is in the file more than once. Include more of the lines around it")
    if new_text == old_text:
        raise ToolError("new_text is the same as old_text")
    if "\0" in new_text or "\r" in new_text:
        raise ToolError("new_text must not hold a NUL or a lone carriage return")
    if max(old_text.count("\n"), new_text.count("\n")) > MAX_PASSAGE_LINES:
        raise ToolError(f"a passage may have at most {MAX_PASSAGE_LINES} lines")


def _split(text: str) -> list[str]:
    """`str.splitlines` would also break at form feeds and the like."""
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def _count_alike(old: list[str], new: list[str]) -> int:
    """How many lines at the start are the same."""
    return len(list(takewhile(bool, map(eq, old, new))))


def _diff(old: list[str], new: list[str]) -> Iterator[DiffLine]:
    """`old` has its real line ends, and `new` has LF."""
    matcher = SequenceMatcher(None, [line.replace("\r\n", "\n") for line in old], new)
    for change, start, end, new_start, new_end in matcher.get_opcodes():
        if change == "equal":
            yield from (DiffLine(" ", line) for line in old[start:end])
            continue
        neighbour = next((line for line in reversed(old[: start + 1]) if line.endswith("\n")), "")
        line_end = "\r\n" if neighbour.endswith("\r\n") else "\n"
        yield from (DiffLine("-", line) for line in old[start:end])
        yield from (DiffLine("+", line.replace("\n", line_end)) for line in new[new_start:new_end])
