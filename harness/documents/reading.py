"""Reading the YAML, TOML and JSON files that users write, as JSON's kinds of data.

A fault is a `HarnessError` that names the file and, where it has one, the line.
"""

from __future__ import annotations

import json
import os
import tomllib
from collections import Counter
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NoReturn

from harness.contract.checks import invalid
from harness.contract.spec import StrPath

MAX_FILE_BYTES = 64 << 20
MAX_DEPTH = 100
TOO_DEEP = f"is nested more than {MAX_DEPTH} deep"


def read_document(path: StrPath) -> Any:
    """The data in a file, whose suffix says what format it has."""
    if (parse := _PARSERS.get(Path(path).suffix.lower())) is None:
        invalid(os.fspath(path), f"its name must end in one of {', '.join(_PARSERS)}")
    return parse(read_text(path), os.fspath(path))


def read_text(path: StrPath) -> str:
    """The text of a UTF-8 file, less any byte order mark, with each line ending in LF."""
    try:
        with open(path, "rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES:
            invalid(os.fspath(path), f"is over the limit of {MAX_FILE_BYTES >> 20} MiB")
        return data.decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")
    except OSError as error:
        invalid(os.fspath(path), f"cannot be read: {error.strerror}")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        invalid(f"{os.fspath(path)}, line {line}", "is not UTF-8 text. Save the file as UTF-8.")


def parse_yaml(text: str, source: str, *, first_line: int = 1) -> Any:
    """`first_line` is where `text` starts in `source`, as for front matter."""
    from harness.documents.strict_yaml import load

    return load(text, source, first_line)


def parse_json(text: str, source: str, *, first_line: int = 1) -> Any:
    place = source if "\n" in text else f"{source}, line {first_line}"
    try:
        return _within_depth(json.loads(text, object_pairs_hook=_without_repeats, parse_constant=_refuse), place)
    except json.JSONDecodeError as error:
        line = first_line + error.lineno - 1
        invalid(f"{source}, line {line}", f"is not valid JSON: {error.msg} (column {error.colno})")
    except ValueError as error:
        invalid(place, str(error))
    except RecursionError:
        invalid(place, TOO_DEEP)


def parse_toml(text: str, source: str) -> Any:
    try:
        return _within_depth(tomllib.loads(text), source)
    except ValueError as error:
        invalid(source, f"is not valid TOML: {error}")
    except RecursionError:
        invalid(source, TOO_DEEP)


def _without_repeats(members: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(data := dict(members)) < len(members):
        raise ValueError(f"the key {Counter(key for key, _ in members).most_common(1)[0][0]!r} is repeated")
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


_PARSERS: Mapping[str, Callable[[str, str], Any]] = {
    ".yaml": parse_yaml,
    ".yml": parse_yaml,
    ".toml": parse_toml,
    ".json": parse_json,
}
