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
from collections import Counter
from collections.abc import Callable
from typing import Any, NoReturn

from harness.contract.errors import HarnessError
from harness.contract.script import CallTool, HttpError, Say, Shell, Stall, Step

_VERSION = 1
_MAX_BYTES = 16 * 2**20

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
    """Read a script file of up to 16 MiB. A fault is a `HarnessError` that names the file, step and key."""
    try:
        return [_step(entry, number) for number, entry in enumerate(_entries(_read(path)), 1)]
    except OSError as error:
        problem = error.strerror
    except RecursionError:
        problem = "it is nested too deeply"
    except (json.JSONDecodeError, UnicodeDecodeError) as error:
        problem = f"it is not valid JSON: {error}"
    except ValueError as error:
        problem = str(error)
    raise HarnessError("invalid-options", f"Cannot use the script {os.fspath(path)}: {problem}.")


def _read(path: str | os.PathLike[str]) -> object:
    with open(path, "rb") as file:
        data = file.read(_MAX_BYTES + 1)
    if len(data) > _MAX_BYTES:
        raise ValueError(f"it is over the limit of {_MAX_BYTES // 2**20} MiB")
    return json.loads(data, object_pairs_hook=_without_repeats, parse_constant=_refuse_constant)


def _without_repeats(members: list[tuple[str, Any]]) -> dict[str, Any]:
    for key, count in Counter(key for key, _ in members).items():
        if count > 1:
            raise ValueError(f"the key {key!r} is repeated in one object; each step needs its own braces")
    return dict(members)


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"it is not valid JSON: {name} is not a number")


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
