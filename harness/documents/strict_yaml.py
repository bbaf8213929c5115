"""YAML without its surprises: `no`, `007`, `1:30` and `2025-01-01` are text, and no key or alias can hide anything."""

from __future__ import annotations

import re
from typing import Any, ClassVar, NoReturn

import yaml

from harness.contract.checks import invalid
from harness.documents import MAX_DEPTH, MAX_FILE_BYTES, TOO_DEEP

MAX_VALUES = 2_000_000

_TAG = "tag:yaml.org,2002:"
_PLAIN_SCALARS = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(0|[1-9][0-9_]{0,30})",
    "float": r"[-+]?(([0-9]+\.[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?|[0-9][eE][-+]?[0-9]{1,2})",
    "merge": r"<<",
}


class _Loader(yaml.CSafeLoader):
    yaml_implicit_resolvers: ClassVar = {  # type: ignore[misc]
        None: [(_TAG + name, re.compile(f"(?:{pattern})\\Z")) for name, pattern in _PLAIN_SCALARS.items()]
    }


class _Dumper(yaml.SafeDumper):
    def represent_str(self, data: str) -> yaml.ScalarNode:
        # Versions of YAML disagree on which of these are numbers.
        is_quoted = re.match(r"[-+.0-9]", data) or not data.isprintable()
        return self.represent_scalar(f"{_TAG}str", data, '"' if is_quoted else None)


_Dumper.add_representer(str, _Dumper.represent_str)


class _Collection:
    """A list or mapping that is being read."""

    def __init__(self, start: Any, before: tuple[int, int]) -> None:
        self.anchor, self.before = start.anchor, before
        self.is_mapping = isinstance(start, yaml.MappingStartEvent)
        self.keys: set[str] = set()
        self.members = 0
        self.height = 1

    def add(self, event: Any) -> None:
        if self.is_mapping and self.members % 2 == 0:
            if not isinstance(event, yaml.ScalarEvent):
                _refuse(event, "a key must be text. Quote a value that starts with { or [")
            if event.value in self.keys:
                _refuse(event, f"the key {event.value!r} is repeated")
            self.keys.add(event.value)
        self.members += 1


def load(text: str, source: str, first_line: int) -> Any:
    try:
        _inspect(text)
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = first_line + (error.problem_mark.line if error.problem_mark else 0)
        invalid(f"{source}, line {line}", _explained(error, text))
    except yaml.reader.ReaderError as error:
        line = first_line + text.encode()[: error.position].count(b"\n")
        invalid(f"{source}, line {line}", error.reason)


def dump(data: object) -> str:
    """YAML that every version reads back alike."""
    return yaml.dump(data, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=1 << 30)


def _explained(error: yaml.MarkedYAMLError, text: str) -> str:
    """The parser does not say which character it stumbled on, and a tab cannot be seen."""
    if error.problem_mark and text[error.problem_mark.index :].startswith("\t"):
        return "is indented with a tab. YAML takes only spaces."
    return ", ".join(filter(None, [error.context, error.problem]))


def _inspect(text: str) -> None:
    """Refuse, before anything is built, what would be too deep or too large once its aliases are expanded."""
    values = characters = 0
    anchors: dict[str | None, tuple[int, int, int]] = {}  # The values, characters and height that each stands for.
    parents: list[_Collection] = []
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.NodeEvent) and parents:
            parents[-1].add(event)
        if (tag := getattr(event, "tag", None)) not in (None, "!", f"{_TAG}str"):
            _refuse(event, f"the tag {tag} is not supported. Quote a value that starts with !")
        height = 0
        if isinstance(event, yaml.CollectionStartEvent):
            parents.append(_Collection(event, (values, characters)))
            values += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            ended = parents.pop()
            height = ended.height
            anchors[ended.anchor] = values - ended.before[0], characters - ended.before[1], height
        elif isinstance(event, yaml.ScalarEvent):
            values, characters = values + 1, characters + len(event.value)
            anchors[event.anchor] = 1, len(event.value), 0
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchors:
                _refuse(event, f"*{event.anchor} names nothing that ends before it. Quote a value that starts with *")
            more_values, more_characters, height = anchors[event.anchor]
            values, characters = values + more_values, characters + more_characters
        if parents:
            parents[-1].height = max(parents[-1].height, height + 1)
        if len(parents) + height > MAX_DEPTH:
            _refuse(event, TOO_DEEP)
        if values > MAX_VALUES or characters > MAX_FILE_BYTES:
            _refuse(event, f"expands to over {MAX_VALUES:,} values or {MAX_FILE_BYTES >> 20} MiB")


def _refuse(event: Any, problem: str) -> NoReturn:
    raise yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)
