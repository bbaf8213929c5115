"""Scripts as users write them: a JSON list of steps, or `{"version": 1, "steps": [...]}`.

[{"shell": "echo hi > hi.txt"},
 {"tool": "Read", "arguments": {"file_path": "hi.txt"}, "text": "Checking."},
 {"stall": 5},
 {"error": 429, "message": "Slow down."},
 {"say": "Done."}]
"""

from __future__ import annotations

import json
import os
from collections.abc import Callable
from typing import Any

from harness.contract.checks import invalid
from harness.contract.script import CallTool, HttpError, Say, Shell, Stall, Step
from harness.records.documents import parse_json, read_text

_VERSION = 1

# The key that gives a step its kind: the step's class, and the other keys that it may have.
_KINDS: dict[str, tuple[Callable[..., Step], tuple[str, ...]]] = {
    "say": (Say, ()),
    "shell": (Shell, ()),
    "tool": (CallTool, ("arguments", "text")),
    "error": (HttpError, ("message",)),
    "stall": (Stall, ()),
}

_Rule = tuple[str, Callable[[Any], bool]]
_TEXT: _Rule = ("a string", lambda value: isinstance(value, str))
_NOT_BLANK: _Rule = (
    "a string that is not blank",
    lambda value: isinstance(value, str) and bool(value.strip()),
)
_RULES: dict[str, _Rule] = {
    "say": _TEXT,
    "shell": _NOT_BLANK,
    "tool": _NOT_BLANK,
    "arguments": ("an object", lambda value: isinstance(value, dict)),
    "text": _TEXT,
    "error": ("an HTTP status from 400 to 599", lambda value: type(value) is int and 400 <= value <= 599),
    "message": _TEXT,
    "stall": ("a number of seconds, 0 or more", lambda value: type(value) in (int, float) and value >= 0),
}


def load_script(path: str | os.PathLike[str]) -> list[Step]:
    """Read a script file. A fault is a `HarnessError` that names the file, step and key."""
    document = parse_json(read_text(path), os.fspath(path))
    try:
        return [_step(entry, number) for number, entry in enumerate(_entries(document), 1)]
    except ValueError as error:
        invalid(os.fspath(path), str(error))


def _entries(document: object) -> list[object]:
    match document:
        case {"version": version} if version != _VERSION:
            raise ValueError(f"it has version {version!r}, and this harness reads version {_VERSION}")
        case [] | {"steps": []}:
            raise ValueError("it has no steps")
        case list(entries):
            return entries
        case {"steps": list(entries), **others}:
            if unknown := [key for key in others if key != "version"]:
                raise ValueError(f"it has the unknown key {unknown[0]!r} beside 'steps'")
            return entries
    raise ValueError('it must be a list of steps, such as [{"say": "Done."}]')


def _step(entry: object, number: int) -> Step:
    if not isinstance(entry, dict):
        raise ValueError(f'step {number} must be an object, such as {{"say": "Done."}}')
    kinds = [key for key in entry if key in _KINDS]
    if len(kinds) != 1:
        raise ValueError(f"step {number} needs exactly one of the keys {list(_KINDS)}, and has {list(entry)}")
    [kind] = kinds
    step_class, options = _KINDS[kind]
    for key, value in entry.items():
        if key not in (kind, *options):
            raise ValueError(f"step {number} has the unknown key {key!r}; it may have {[kind, *options]}")
        expected, holds = _RULES[key]
        if not holds(value):
            raise ValueError(f"step {number}: {key!r} must be {expected}, not {json.dumps(value):.60}")
    return step_class(entry[kind], **{key: entry[key] for key in options if key in entry})
