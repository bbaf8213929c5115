"""Tasks in a file of their own: JSON Lines, or a table as spreadsheets save it."""

from __future__ import annotations

import csv
import difflib
import functools
import io
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from harness.contract.checks import invalid
from harness.documents import MAX_FILE_BYTES
from harness.documents.reading import parse_json, read_text

_SEPARATORS = ",;\t|"
_HEADER_WITHIN_LINES = 30
_SPELLED_OUT = {"workdir": "work.*(dir|folder)"}

Entries = Iterator[tuple[str, dict[str, Any]]]
"""Where each task is, and its fields."""


def read_task_file(path: Path, known: Collection[str], note: Callable[[str], None]) -> Entries:
    """Data sets have further columns, so those are passed over, unless one looks like a slip for a known one."""
    read = {".jsonl": _json_lines, ".ndjson": _json_lines, ".csv": _table, ".tsv": _table}.get(path.suffix.lower())
    if read is None:
        invalid(str(path), "a file of tasks must be JSON Lines (.jsonl) or a table (.csv, .tsv)")
    unused: dict[str, None] = {}
    place = None
    for place, entry in read(read_text(path), str(path)):
        for name in [name for name in entry if name not in known]:
            if meant := _meant(name, tuple(field for field in known if field not in entry)):
                invalid(place, f"unknown field {name!r}. Did you mean {meant!r}? If not, rename it.")
            unused[name] = None
        yield place, {name: value for name, value in entry.items() if name in known}
    if place is None:
        invalid(str(path), "has no tasks")
    if unused:
        note(f"{path}: these fields are not used: {', '.join(unused)}")


@functools.lru_cache(maxsize=1024)
def _meant(name: str, absent: tuple[str, ...]) -> str | None:
    """The field that `name` misspells, as `chek` does, or spells out, as `check command` and `working directory` do."""
    spelled_out = [field for field in absent if re.match(_SPELLED_OUT.get(field, f"{field}[^a-z]"), name)]
    return next(iter(spelled_out or difflib.get_close_matches(name, absent, cutoff=0.7)), None)


def _json_lines(text: str, source: str) -> Entries:
    for number, line in enumerate(io.StringIO(text), 1):
        if line.strip():
            place, entry = f"{source}, line {number}", parse_json(line.strip(), source, first_line=number)
            if not isinstance(entry, dict):
                invalid(place, "expected a JSON object")
            yield place, dict(zip(_field_names(list(entry), place), entry.values(), strict=True))


def _table(text: str, source: str) -> Entries:
    separator, header_line = _find_header(text, source)
    rows = _rows(text, source, separator, header_line)
    place, header = next(rows)
    names = _field_names(header, place)
    for place, cells in rows:
        if any(cells) and cells != header:
            if stray := [cell for column, cell in enumerate(cells) if cell and not any(names[column : column + 1])]:
                invalid(place, f"{stray[0][:40]!r} is under no heading. Quote a cell that has {separator!r} in it.")
            yield place, {name: "".join(cells[column : column + 1]) for column, name in enumerate(names) if name}


def _find_header(text: str, source: str) -> tuple[str, int]:
    """The separator, and how many lines, such as a title, are above the header."""
    for above, line in enumerate(islice(io.StringIO(text), _HEADER_WITHIN_LINES)):
        for separator in _SEPARATORS:
            if {"id", "prompt"} <= {_field_name(cell.strip().strip('"')) for cell in line.split(separator)}:
                return separator, above
    return invalid(source, f"none of its first {_HEADER_WITHIN_LINES} lines is a header with `id` and `prompt`")


def _rows(text: str, source: str, separator: str, skipped: int) -> Iterator[tuple[str, list[str]]]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_FILE_BYTES))
    lines = islice(io.StringIO(text), skipped, None)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    place = f"{source}, line {skipped + 1}"
    try:
        for cells in reader:
            yield place, [cell.strip() for cell in cells]
            place = f"{source}, line {skipped + reader.line_num + 1}"
    except csv.Error as error:
        invalid(place, f"a quotation mark is unclosed or out of place ({error})")


def _field_names(written: list[str], place: str) -> list[str]:
    names = [_field_name(name) for name in written]
    if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
        invalid(place, f"the field {repeated[0]!r} is repeated")
    return names


def _field_name(written: str) -> str:
    return written.strip().lower()
