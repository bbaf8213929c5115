"""Reading the YAML, TOML, JSON and front matter that users write, as JSON's kinds of data.

A fault is a `HarnessError` that names the file and, where it has one, the line.
"""

from __future__ import annotations

import json
import math
import os
import re
import tomllib
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any, NoReturn

from harness.contract.checks import check_keys, check_value, invalid, quote_key
from harness.contract.data import as_object
from harness.contract.spec import StrPath
from harness.documents import MAX_DEPTH, MAX_FILE_BYTES, MAX_VALUES, TOO_DEEP
from harness.documents.hints import hint_near, json_hint

MAX_TOML_TABLES = 100_000

_JSON_STRING = r'"(?:[^"\\\n]++|\\.)*+"?'
_TOML_STRING_OR_COMMENT = "|".join(
    [r'"""(?:[^"\\]++|\\.|")*?(?:"{3,5}|\\?\Z)', _JSON_STRING, r"'''.*?(?:'{3,5}|\Z)", r"'[^'\n]*'?", r"#[^\n]*"]
)
_FENCE = re.compile(r"^---[ \t]*$", re.MULTILINE)


Warn = Callable[[str], object]
"""Takes a warning that a value may not be what its author meant."""


def _ignore(warning: str) -> None:
    pass


def read_document(path: StrPath, warn: Warn = _ignore) -> Any:
    """The data in a file, whose suffix says what format it has."""
    source = os.fspath(path)
    match Path(path).suffix.lower():
        case ".yaml" | ".yml":
            return parse_yaml(read_text(path), source, warn=warn)
        case ".toml":
            return parse_toml(read_text(path), source)
        case ".json":
            return parse_json(read_text(path), source)
    return invalid(source, "its name must end in one of .yaml, .yml, .toml, .json")


def read_text(path: StrPath) -> str:
    """The text of a UTF-8 file, less any byte order mark, with each line ending in LF."""
    return with_lf(read_exact_text(path, os.fspath(path)))


def read_exact_text(file: StrPath | int, source: str) -> str:
    """As `read_text`, but line endings are kept. `file` may be a descriptor, which is left open."""
    try:
        with open(file, "rb", closefd=not isinstance(file, int)) as stream:
            return decode_text(stream.read(MAX_FILE_BYTES + 1), source)
    except OSError as error:
        invalid(source, f"cannot be read: {error.strerror}")


def decode_text(data: bytes, source: str) -> str:
    if len(data) > MAX_FILE_BYTES:
        invalid(source, f"is over the limit of {MAX_FILE_BYTES >> 20} MiB")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        invalid(f"{source}, line {line}", "is not UTF-8 text. Save the file as UTF-8.")


def with_lf(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def as_settings(where: str, data: object, known: Collection[str] | None = None) -> dict[str, Any]:
    """The keys of a mapping that have a value. An empty document has none. A key that is not `known` is refused."""
    settings = {} if data is None else {key: item for key, item in as_object(where, data).items() if item is not None}
    check_keys(settings, settings if known is None else known, where)
    return settings


def check_text(name: str, value: object) -> None:
    """Refuse a name, prompt or command that was read as something else, as YAML reads `true` and `[ -f done ]`."""
    if not isinstance(value, str):
        invalid(name, f"expected text, got {type(value).__name__}. Put the value in quotes.")
    check_value(name, value, str)


def check_command(name: str, value: object) -> None:
    """A pattern with a backspace for its `\\b` matches nothing, so a check that it is absent would always pass."""
    check_text(name, value)
    if "\b" in str(value):
        invalid(name, "has a backspace, which is what \\b means between double quotes. Write \\\\b.")


def parse_yaml(text: str, source: str, *, first_line: int = 1, warn: Warn = _ignore) -> Any:
    """`first_line` is where `text` starts in `source`, as for front matter."""
    from harness.documents.strict_yaml import load

    return load(text, source, first_line, warn)


def parse_json(text: str, source: str, *, first_line: int = 1, constant: Callable[[str], object] | None = None) -> Any:
    """`constant` gives the value of `NaN` and `Infinity`, which are otherwise refused."""
    place = source if "\n" in text else f"{source}, line {first_line}"
    if len(text) > MAX_VALUES:
        _check_count(re.sub(_JSON_STRING, "", text), place)
    try:
        data = json.loads(text, object_pairs_hook=_without_repeats, parse_constant=constant or _refuse)
        return _within_depth(data, place)
    except json.JSONDecodeError as error:
        line, hint = first_line + error.lineno - 1, json_hint(text, error.lineno, error.pos)
        invalid(f"{source}, line {line}", f"is not valid JSON: {error.msg} (column {error.colno}){hint}")
    except ValueError as error:
        invalid(place, str(error))
    except RecursionError:
        invalid(place, TOO_DEEP)


def parse_toml(text: str, source: str) -> Any:
    _check_count(structure := re.sub(_TOML_STRING_OR_COMMENT, "", text, flags=re.DOTALL), source)
    # tomllib spends a kilobyte on each table, and on a dotted key the square of its number of parts.
    if any(key[0].count(".") > MAX_DEPTH for key in re.finditer(r"\.[^\n=,]*", structure)):
        invalid(source, f"has a dotted key that {TOO_DEEP}")
    if sum(map(structure.replace("[[", "[").count, ".[{")) > MAX_TOML_TABLES:
        invalid(source, f"has more than {MAX_TOML_TABLES:,} tables, lists and dots")
    if re.search(r"\b0[xob]\w{100}", structure):  # Python can read such a number, but not print it.
        invalid(source, "has a number of 100 digits or more")
    try:
        return _within_depth(tomllib.loads(text), source)
    except ValueError as error:
        line = re.search(r"at line (\d+)", str(error))
        invalid(source, f"is not valid TOML: {error}{hint_near(text, int(line[1])) if line else ''}")
    except RecursionError:
        invalid(source, TOO_DEEP)


def split_front_matter(text: str, source: str, warn: Warn = _ignore) -> tuple[dict[str, Any], str]:
    """The YAML front matter of a Markdown file, which is empty if there is none, and the body."""
    before, *rest = _FENCE.split(text, maxsplit=2)
    if before.strip() or not rest:
        return {}, text.strip()
    if len(rest) == 1:
        invalid(source, "its front matter has no closing ---")
    header = parse_yaml(rest[0], source, first_line=before.count("\n") + 1, warn=warn)
    if not isinstance(header, dict | None):
        invalid(source, "its front matter must be a mapping, such as `name: review`")
    return header or {}, rest[1].strip()


def with_front_matter(header: Mapping[str, Any], body: str) -> str:
    from harness.documents.strict_yaml import dump

    return f"---\n{dump(dict(header))}---\n\n{body}\n"


def as_file_data(value: object, where: str, depth: int = 1) -> Any:
    """`value` as plain data. Refuses what a file cannot hold, such as a callback."""
    if depth >= MAX_DEPTH:
        invalid(where, TOO_DEEP)
    if isinstance(value, Mapping):
        return {
            as_file_data(key, where): as_file_data(item, f"{where}.{key}", depth + 1) for key, item in value.items()
        }
    if isinstance(value, list | tuple):
        return [as_file_data(item, f"{where}[{index}]", depth + 1) for index, item in enumerate(value)]
    if value is None or type(value) in (str, int, bool) or (type(value) is float and math.isfinite(value)):
        return value
    kind = "a callback" if callable(value) else f"this {type(value).__name__}"
    return invalid(where, f"a folder cannot hold {kind}. Remove it, and save again.")


def _check_count(structure: str, source: str) -> None:
    """Refuse too many values before any is built. `structure` is JSON or TOML without its strings."""
    if sum(map(structure.count, "[{,=")) > MAX_VALUES:
        invalid(source, f"has more than {MAX_VALUES:,} values")


def _without_repeats(members: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(data := dict(members)) < len(members):
        raise ValueError(f"the key {quote_key(Counter(key for key, _ in members).most_common(1)[0][0])} is repeated")
    return data


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not a number")


def _within_depth(data: Any, source: str) -> Any:
    level = [data]
    for _ in range(MAX_DEPTH + 1):
        groups = [item.values() if isinstance(item, dict) else item for item in level if isinstance(item, dict | list)]
        if not groups:
            return data
        level = [item for group in groups for item in group]
    return invalid(source, TOO_DEEP)
