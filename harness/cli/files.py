"""Reading the files that a command line names. `-` is standard input."""

from __future__ import annotations

import json
from collections import Counter
from typing import Any, NoReturn

from harness.contract.checks import invalid

MAX_FILE_BYTES = 64 << 20

_reader_of_stdin: str | None = None


def read_text(option: str, path: str) -> str:
    """The text of a UTF-8 file, less any byte order mark. `option` is what a refusal names."""
    if path == "-":
        _claim_stdin(option)
    try:
        with open(0 if path == "-" else path, "rb", closefd=path != "-") as file:
            data = file.read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES:
            invalid(option, f"{_name(path)} is over the limit of {MAX_FILE_BYTES >> 20} MiB")
        return data.decode("utf-8-sig")
    except OSError as error:
        invalid(option, f"cannot read {_name(path)}: {error.strerror}")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        invalid(option, f"{_name(path)} is not UTF-8 text (see line {line}). Save it as UTF-8.")


def read_object(option: str, path: str) -> dict[str, Any]:
    """The JSON object in a file."""
    text = read_text(option, path)
    try:
        data = json.loads(text, object_pairs_hook=_without_repeats, parse_constant=_refuse_constant)
    except RecursionError:
        invalid(option, f"{_name(path)} is nested too deeply")
    except ValueError as error:
        invalid(option, f"{_name(path)} is not valid JSON: {error}")
    if not isinstance(data, dict):
        invalid(option, f"{_name(path)} must hold a JSON object")
    return data


def _claim_stdin(option: str) -> None:
    global _reader_of_stdin
    if _reader_of_stdin is not None:
        invalid(option, f"standard input is already taken by {_reader_of_stdin}")
    _reader_of_stdin = option


def _name(path: str) -> str:
    return "standard input" if path == "-" else repr(path)


def _without_repeats(members: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(data := dict(members)) < len(members):
        [(key, _)] = Counter(key for key, _ in members).most_common(1)
        raise ValueError(f"the key {key!r} is repeated in one object")
    return data


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a number")
