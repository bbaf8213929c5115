"""`{input}`, `{step}`, and a member of either's JSON, as in `{input[scope]}`.

A template is read once, so what is put into it is never itself read as a template.
"""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterator, Mapping
from string import Formatter

from harness.contract.checks import invalid, suggestion

_BRACES = "Write {{ and }} for braces that are only text."
_MEMBERS = r"(?:\[[\w .-]+\])*"
_PLACEHOLDER = rf"(?<!\$)\{{(?P<name>\w[\w.-]*)(?P<members>{_MEMBERS})\}}"
_SHELL_TOKEN = re.compile(rf"""\\.|["']|<<|\(\(|(?<!\S)#|\n|{_PLACEHOLDER}""", re.DOTALL)
_CLOSERS = {'"': '"', "'": "'", "#": "\n"}


def as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def names_in_prompt(template: str, known: Collection[str]) -> set[str]:
    try:
        fields = [field[1:] for field in Formatter().parse(template) if field[1] is not None]
    except ValueError:
        invalid("prompt", f"has a brace with no partner. {_BRACES}")
    for field, layout, conversion in fields:
        if (name := _name_of(str(field), known)) not in known:
            invalid("prompt", f"{{{name}}} names no step. {suggestion(name, known)} {_BRACES}")
        if layout or conversion:
            invalid("prompt", f"{{{field}}} takes nothing after its name. {_BRACES}")
    return {_name_of(str(field), known) for field, _, _ in fields}


def fill_prompt(template: str, values: Mapping[str, str]) -> str:
    """Raises `HarnessError` if a value lacks a member that is asked for."""
    pieces = Formatter().parse(template)
    return "".join(text + ("" if field is None else _value_of(field, values)) for text, field, _, _ in pieces)


def check_input(template: str, command: str | None, values: Mapping[str, str]) -> None:
    """Refuse now what filling in these values would refuse later. Other placeholders are passed over."""
    for _, field, _, _ in Formatter().parse(template):
        if field and _name_of(field, values) in values:
            _value_of(field, values)
    fill_command(command or "", values)


def names_in_command(command: str, known: Collection[str]) -> set[str]:
    """In single quotes, braces are left to the command, as `awk '{print}'` needs."""
    names = set()
    for found, is_quoted in _command_placeholders(command, known):
        if is_quoted and found["name"] in known:
            invalid("run", f"{found[0]} is in single quotes, where it cannot be filled in. Use double quotes, or none.")
        if not is_quoted:
            if found["name"] not in known:
                invalid("run", f"{found[0]} names no step. {suggestion(found['name'], known)}")
            names.add(found["name"])
    return names


def fill_command(command: str, values: Mapping[str, str]) -> tuple[str, dict[str, str]]:
    """The command, with a variable in each placeholder's place, and those variables. No shell parses their values.

    Raises `HarnessError` if a value lacks a member that is asked for.
    """
    variables: dict[str, str] = {}
    pieces, position = [], 0
    for found, is_quoted in _command_placeholders(command, values):
        if not is_quoted and found["name"] in values:
            name = f"HARNESS_VALUE_{len(variables) + 1}"
            variables[name] = _value_of(found[0][1:-1], values)
            # This form is one word, whether or not it stands in double quotes.
            pieces += [command[position : found.start()], f'${{{name}+"${name}"}}']
            position = found.end()
    return "".join(pieces) + command[position:], variables


def _name_of(field: str, known: Collection[str]) -> str:
    """The step or input that a placeholder refers to."""
    name, bracket, members = field.partition("[")
    return name if field not in known and re.fullmatch(_MEMBERS, bracket + members) else field


def _value_of(field: str, values: Mapping[str, str]) -> str:
    if (name := _name_of(field, values)) == field:
        return values[name]
    try:
        value = json.loads(values[name])
        for key in field[len(name) + 1 : -1].split("]["):
            value = value[int(key) if isinstance(value, list) else key]
    except (ValueError, LookupError, TypeError, RecursionError):
        advice = "Give the input as --args JSON, or the step an output_schema, with that member."
        invalid(f"{{{field}}}", f"{name} is not JSON that has this member. {advice}")
    return as_text(value)


def _command_placeholders(command: str, known: Collection[str]) -> Iterator[tuple[re.Match[str], bool]]:
    """Each that is not in a comment, and whether it is in single quotes."""
    closer, position = None, 0
    while token := _SHELL_TOKEN.search(command, position):
        is_plain_backslash = token[0].startswith("\\") and closer in ("'", "\n")
        position = token.start() + 1 if is_plain_backslash else token.end()
        if token["name"]:
            if closer != "\n" and (token["name"] in known or not token["members"]):  # `{a[1]}` may be awk's.
                yield token, closer == "'"
        elif token[0] == "<<" and closer is None:  # From here on, quotes and comments are not what they seem.
            return _refuse_any(command[position:], known, "after a here-document begins. Make it the step's text")
        elif token[0] == "((" and closer in (None, '"'):
            _refuse_any(command[position:].partition("))")[0], known, "in arithmetic, where a shell may run it")
        elif closer is None:
            closer = _CLOSERS.get(token[0])
        elif token[0] == closer:
            closer = None


def _refuse_any(text: str, known: Collection[str], where: str) -> None:
    for found in re.finditer(_PLACEHOLDER, text):
        if found["name"] in known:
            invalid("run", f"{found[0]} cannot be filled in {where}.")
