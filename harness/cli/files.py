"""Reading the files that a command line names. `-` is standard input."""

from __future__ import annotations

import os
from typing import Any

from harness.contract.checks import invalid
from harness.contract.data import as_object

_reader_of_stdin: str | None = None


def read_text(option: str, path: str) -> str:
    """The text of a UTF-8 file, with its line endings as they are. `option` is what a refusal names."""
    from harness.documents.reading import read_exact_text

    return read_exact_text(_claim_stdin(option) if path == "-" else path, _source(option, path))


def read_object(option: str, path: str) -> dict[str, Any]:
    """The JSON object in a file."""
    from harness.documents.reading import parse_json

    if path.lstrip().startswith("{") and not os.path.exists(path):  # It is not quoted, since it may hold a secret.
        invalid(option, "takes the name of a file. To give the JSON itself, pass - and write it to standard input.")
    source = _source(option, path)
    return as_object(source, parse_json(read_text(option, path), source))


def _claim_stdin(option: str) -> int:
    global _reader_of_stdin
    if _reader_of_stdin is not None:
        invalid(option, f"standard input is already taken by {_reader_of_stdin}")
    _reader_of_stdin = option
    return 0


def _source(option: str, path: str) -> str:
    return f"{option}: {'standard input' if path == '-' else repr(path)}"
