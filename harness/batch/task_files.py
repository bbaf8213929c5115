"""Tasks in a file of their own: JSON Lines, or a table as spreadsheets, data frames and Markdown write it."""

from __future__ import annotations

import csv
import difflib
import functools
import io
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

from harness.contract.checks import invalid, quote_key
from harness.documents import MAX_FILE_BYTES
from harness.documents.reading import parse_json, read_text

MAX_LINES = 3_000_000
MAX_UNUSED_FIELDS = 1000

_SEPARATORS = ",;\t|"
_HEADER_WITHIN_LINES = 30
_RULE = re.compile(r"[ \t|+:]*-[-\s|+:]*")
"""A line such as `|---|---|`."""
_CELL = re.compile(
    r"""\| (?: \s*+ (?P<ticks>`++) (?P<code>(?:(?!(?P=ticks)).)++) (?P=ticks) \s*+ (?=\||$)
             | (?P<text>(?:\\\||[^|])*+) )""",
    re.VERBOSE,
)
"""A cell of a Markdown table. In one that is all code, a bar is a pipe."""
_NO_COMMAND = frozenset({"na", "n/a", "#n/a", "<na>", "nan", "none", "null", "-"})
"""How R, pandas, databases and people write a cell that is empty."""
_SPELLED_OUT = {"workdir": "work.*(dir|folder)"}

Entries = Iterator[tuple[str, dict[str, Any]]]
"""Where each task is, and its fields."""


class _Fields:
    """Data sets have further fields, so those are passed over, unless one looks like a slip for a known one."""

    def __init__(self, known: Collection[str]) -> None:
        self._known = known
        self.unused: dict[str, None] = {}

    def locate(self, written: Iterable[str], place: str) -> dict[str, int]:
        """The position of each known field among a table's headings, or an object's keys."""
        names = [_field_name(name) for name in written]
        if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
            invalid(place, f"the field {quote_key(repeated[0])} is repeated")
        positions = {name: position for position, name in enumerate(names) if name in self._known}
        absent = tuple(name for name in self._known if name not in positions)
        for name in names:
            if name and name not in positions:
                if meant := _meant(name, absent):
                    invalid(place, f"unknown field {quote_key(name)}. Did you mean {meant!r}? If not, rename it.")
                self.unused[name] = None
                if len(self.unused) > MAX_UNUSED_FIELDS:
                    invalid(place, f"has more than {MAX_UNUSED_FIELDS:,} fields that are not used")
        return positions


def read_task_file(path: Path, known: Collection[str], note: Callable[[str], None]) -> Entries:
    """The `known` fields of each task. `note` is told of the others."""
    if (suffix := path.suffix.lower()) not in (".jsonl", ".ndjson", ".csv", ".tsv", ".md"):
        invalid(str(path), "a file of tasks must be JSON Lines (.jsonl) or a table (.csv, .tsv, .md)")
    if (text := read_text(path)).count("\n") > MAX_LINES:
        invalid(str(path), f"has more than {MAX_LINES:,} lines")
    read, fields = _json_lines if "json" in suffix else _table, _Fields(known)
    entries = read(text, str(path), fields)
    yield next(entries, None) or invalid(str(path), "has no tasks")
    yield from entries
    if fields.unused:
        note(f"{path}: these fields are not used: {', '.join(fields.unused)}")


@functools.lru_cache(maxsize=1024)
def _meant(name: str, absent: tuple[str, ...]) -> str | None:
    """The field that `name` misspells, as `chek` does, or spells out, as `check command` and `working directory` do."""
    spelled_out = [field for field in absent if re.match(_SPELLED_OUT.get(field, f"{field}[^a-z]"), name)]
    return next(iter(spelled_out or difflib.get_close_matches(name, absent, cutoff=0.7)), None)


def _json_lines(text: str, source: str, fields: _Fields) -> Entries:
    if text.lstrip().startswith("["):
        invalid(source, "is one JSON list. JSON Lines has an object on each line, with no brackets or commas between.")
    for number, line in enumerate(io.StringIO(text), 1):
        if line.strip():
            place = f"{source}, line {number}"
            entry = parse_json(line.strip(), source, first_line=number, constant=_constant)
            if not isinstance(entry, dict):
                invalid(place, "expected a JSON object")
            values = list(entry.values())
            yield place, {name: values[position] for name, position in fields.locate(entry, place).items()}


def _constant(name: str) -> float | None:
    """`NaN` is how pandas, through Python's `json`, writes an empty cell."""
    return None if name == "NaN" else float(name)


def _table(text: str, source: str, fields: _Fields) -> Entries:
    separator, above = _find_header(text, source)
    lines = io.StringIO(text).readlines()[above:]
    if separator == "|" and len(lines) > 1 and _RULE.fullmatch(lines[1]):
        rows, advice = _markdown_rows(lines, source, above), "Write a | in a cell as \\|."
    else:
        rows, advice = _csv_rows(lines, separator, source, above), f"Quote a cell that has {separator!r} in it."
    _, header = next(rows)
    columns = fields.locate(header, f"{source}, line {above + 1}")
    headed = {column for column, heading in enumerate(header) if heading}
    # pandas and R put their row labels first, under no heading. A stray separator only moves cells to the right.
    first = min(headed, default=0)
    for offset, cells in rows:
        filled = {column: cell for column, cell in enumerate(cells) if cell and column >= first}
        if filled and cells != header:
            place = f"{source}, line {above + offset + 1}"
            if stray := [column for column in filled if column not in headed]:
                invalid(place, f"cell {stray[0] + 1} is under no heading. {advice}")
            entry = {name: filled.get(column, "") for name, column in columns.items()}
            yield place, entry | {name: "" for name in ("setup", "check") if entry.get(name, "").lower() in _NO_COMMAND}


def _find_header(text: str, source: str) -> tuple[str, int]:
    """The separator, and how many lines, such as a title, are above the header."""
    for above, line in enumerate(islice(io.StringIO(text), _HEADER_WITHIN_LINES)):
        for separator in _SEPARATORS:
            if {"id", "prompt"} <= {_field_name(cell.strip().strip('"')) for cell in line.split(separator)}:
                return separator, above
    return invalid(source, f"none of its first {_HEADER_WITHIN_LINES} lines is a header with `id` and `prompt`")


def _csv_rows(lines: list[str], separator: str, source: str, above: int) -> Iterator[tuple[int, list[str]]]:
    """The cells of each row, and the index of the line on which it starts."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_FILE_BYTES))
    reader, start = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True), 0
    try:
        for cells in reader:
            yield start, [cell.strip() for cell in cells]
            start = reader.line_num
    except csv.Error as error:
        invalid(f"{source}, line {above + start + 1}", f"a quotation mark is unclosed or out of place ({error})")


def _markdown_rows(lines: list[str], source: str, above: int) -> Iterator[tuple[int, list[str]]]:
    """After a blank line there may be notes, and tables of other things. Those are passed over."""
    header, has_outer_bars = _markdown_cells(lines[0]), lines[0].lstrip().startswith("|")
    has_tasks, is_after_gap = True, False
    for index, (line, below) in enumerate(pairwise([*lines, ""])):
        is_row = line.lstrip().startswith("|") if has_outer_bars else "|" in line
        if not line.strip() or (is_after_gap and not is_row):
            is_after_gap = True
        elif not _RULE.fullmatch(line):
            cells = _markdown_cells(line)
            if is_after_gap and _RULE.fullmatch(below):
                has_tasks = "prompt" in map(_field_name, cells)
                if has_tasks and cells != header:
                    invalid(f"{source}, line {above + index + 1}", "every table of tasks needs the same headings")
            is_after_gap = False
            if has_tasks:
                yield index, cells


def _markdown_cells(line: str) -> list[str]:
    """Quotes are only text here. Backticks round a whole cell are markup, which a shell would run."""
    cells = _CELL.finditer("|" + line.strip().removeprefix("|"))
    return [(cell["code"] or cell["text"]).strip().replace("\\|", "|") for cell in cells]


def _field_name(written: str) -> str:
    return written.strip().lower()
