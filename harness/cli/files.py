"""Reading the files that a command line names. `-` is standard input."""

from __future__ import annotations

from typing import Any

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
    from harness.documents.reading import parse_json

    data = parse_json(read_text(option, path), f"{option}: {_name(path)}")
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
