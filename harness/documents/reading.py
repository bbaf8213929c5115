"""Reading the YAML, TOML, JSON and front matter that users write, as JSON's kinds of data.

A fault is a `HarnessError` that names the file and, where it has one, the line.
"""

from __future__ import annotations

import json
import os
import re
import tomllib
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any, NoReturn

from harness.contract.checks import check_keys, invalid
from harness.contract.data import as_object
from harness.contract.spec import StrPath
from harness.documents import MAX_DEPTH, MAX_FILE_BYTES, TOO_DEEP

_FENCE = re.compile(r"^---[ \t]*$", re.MULTILINE)


def read_document(path: StrPath) -> Any:
    """The data in a file, whose suffix says what format it has."""
    if (parse := _PARSERS.get(Path(path).suffix.lower())) is None:
        invalid(os.fspath(path), f"its name must end in one of {', '.join(_PARSERS)}")
    return parse(read_text(path), os.fspath(path))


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


def split_front_matter(text: str, source: str) -> tuple[dict[str, Any], str]:
    """The YAML front matter of a Markdown file, which is empty if there is none, and the body."""
    before, *rest = _FENCE.split(text, maxsplit=2)
    if before.strip() or not rest:
        return {}, text.strip()
    if len(rest) == 1:
        invalid(source, "its front matter has no closing ---")
    header = parse_yaml(rest[0], source, first_line=before.count("\n") + 1)
    if not isinstance(header, dict | None):
        invalid(source, "its front matter must be a mapping, such as `name: review`")
    return header or {}, rest[1].strip()


def with_front_matter(header: Mapping[str, Any], body: str) -> str:
    from harness.documents.strict_yaml import dump

    return f"---\n{dump(dict(header))}---\n\n{body}\n"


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
