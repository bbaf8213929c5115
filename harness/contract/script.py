"""A rehearsal's script: what the scripted model answers, one request after another.

As data, a script is a list of steps, or `{"version": 1, "steps": [...]}`:

    [{"shell": "echo hi > hi.txt"},
     {"tool": "Read", "arguments": {"file_path": "hi.txt"}, "text": "Checking."},
     {"stall": 5},
     {"error": 429, "message": "Slow down."},
     {"say": "Done."}]
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn

from harness.contract.checks import annotations_of, check_version
from harness.contract.data import plain_fields
from harness.contract.errors import HarnessError


@dataclass(frozen=True)
class Say:
    """Answer with text, which ends the agent's turn."""

    text: str
    truncated: bool = False
    """The reply says that it was cut at the model's limit on output tokens."""


@dataclass(frozen=True)
class CallTool:
    """Ask the agent to run one of its tools, after saying `text` if there is any."""

    name: str
    arguments: Mapping[str, Any] = field(default_factory=dict)
    text: str = ""


@dataclass(frozen=True)
class Shell:
    """Run `command` with whichever shell tool the agent has. A rehearsal turns it into that tool's call."""

    command: str


@dataclass(frozen=True)
class HttpError:
    """Refuse the request with an HTTP status, in the API's own error format."""

    status: int
    message: str = "Scripted failure."
    code: str | None = None
    """The provider's code for the error, such as "insufficient_quota". By default, the usual one for the status."""
    headers: Mapping[str, str] = field(default_factory=dict, hash=False)
    """More headers for the response, such as `Retry-After`."""
    details: Mapping[str, Any] = field(default_factory=dict, hash=False)
    """More members for the error object, such as `resets_at`."""
    in_stream: bool = False
    """Answer a streamed request with status 200, and send the error as an event of the stream."""


@dataclass(frozen=True)
class Stall:
    """Say nothing for `seconds`, then answer the same request with the next step."""

    seconds: float


Step = Say | CallTool | Shell | HttpError | Stall

DEFAULT_SCRIPT = (Say("This is a rehearsal: a real agent, a scripted model, and nothing spent."),)

KINDS: Mapping[str, Any] = {"say": Say, "shell": Shell, "tool": CallTool, "error": HttpError, "stall": Stall}
"""In data, the key that gives a step its class. It holds that class's first field."""

_VERSION = 1
_Rule = tuple[str, Callable[[Any], bool]]
_TEXT: _Rule = ("a string", lambda value: isinstance(value, str))
_NOT_BLANK: _Rule = ("a string that is not blank", lambda value: isinstance(value, str) and bool(value.strip()))
_FLAG: _Rule = ("true or false", lambda value: isinstance(value, bool))
_OBJECT: _Rule = ("an object", lambda value: isinstance(value, dict))
_RULES: dict[str, _Rule] = {
    "say": _TEXT,
    "shell": _NOT_BLANK,
    "tool": _NOT_BLANK,
    "arguments": _OBJECT,
    "truncated": _FLAG,
    "text": _TEXT,
    "error": ("an HTTP status from 400 to 599", lambda value: type(value) is int and 400 <= value <= 599),
    "message": _TEXT,
    "code": ("a string", lambda value: isinstance(value, str | None)),
    "headers": ("an object of HTTP headers, each a line of ASCII text", lambda value: are_headers(value)),
    "details": _OBJECT,
    "in_stream": _FLAG,
    "stall": ("a number of seconds, 0 or more", lambda value: type(value) in (int, float) and value >= 0),
}


def are_headers(value: object) -> bool:
    return isinstance(value, Mapping) and all(
        isinstance(text, str) and re.fullmatch(r"[\w-]+", str(name), re.ASCII) and re.fullmatch(r"[ -~]*", text)
        for name, text in value.items()
    )


def option_keys(kind: str) -> list[str]:
    """The other keys that a step of this kind may have."""
    return list(annotations_of(KINDS[kind]))[1:]


def script_to_data(script: Sequence[Step]) -> list[dict[str, Any]]:
    """An option that is not used is left out, so that a harness which does not know it can read the script."""
    kinds = {cls: kind for kind, cls in KINDS.items()}
    steps = []
    for step in script:
        (_, first), *options = plain_fields(step).items()
        steps.append({kinds[type(step)]: first} | {key: value for key, value in options if value or key == "message"})
    return steps


def script_from_data(document: object) -> list[Step]:
    """Raises a `HarnessError` that names the step and the key."""
    if isinstance(document, dict):
        check_version("the script", document.get("version", _VERSION), _VERSION)
        if "steps" in document and (unknown := [key for key in document if key not in ("version", "steps")]):
            _refuse(f"it has the unknown key {unknown[0]!r} beside 'steps'")
        document = document.get("steps")
    if not isinstance(document, list):
        _refuse('it must be a list of steps, such as [{"say": "Done."}]')
    if not document:
        _refuse("it has no steps")
    return [_step(entry, number) for number, entry in enumerate(document, 1)]


def _step(entry: object, number: int) -> Step:
    if not isinstance(entry, dict):
        _refuse(f'step {number} must be an object, such as {{"say": "Done."}}')
    kinds = [key for key in entry if key in KINDS]
    if len(kinds) != 1:
        _refuse(f"step {number} needs exactly one of the keys {list(KINDS)}, and has {list(entry)}")
    [kind] = kinds
    step_class, options = KINDS[kind], option_keys(kind)
    for key, value in entry.items():
        if key not in (kind, *options):
            _refuse(f"step {number} has the unknown key {key!r}; it may have {[kind, *options]}")
        expected, holds = _RULES[key]
        if not holds(value):
            _refuse(f"step {number}: {key!r} must be {expected}, not {json.dumps(value, default=repr):.60}")
    step: Step = step_class(entry[kind], **{key: entry[key] for key in options if key in entry})
    return step


def _refuse(problem: str) -> NoReturn:
    raise HarnessError("invalid-options", problem)
