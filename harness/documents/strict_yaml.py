"""YAML without its surprises: `no`, `007`, `1:30` and `2025-01-01` are text, and no key or alias can hide anything.

People write prompts and commands without quotes, and YAML takes some of their characters for its own. Where that would
change a value, the file is refused. A ` #` may well start a comment, so it only gets a warning. No message quotes a
value, since it may be a secret.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any, ClassVar, NoReturn

import yaml

from harness.contract.checks import invalid, quote_key
from harness.documents import MAX_DEPTH, MAX_FILE_BYTES, MAX_VALUES, TOO_DEEP
from harness.documents.hints import hint_near

_TAG = "tag:yaml.org,2002:"
_PROMPTS_AND_COMMANDS = frozenset(
    {"prompt", "instructions", "goal", "objective", "stdin", "setup", "check", "run", "command", "script"}
)
_COMMENT = re.compile(r"[ \t]+#(?P<first>\S?)")
_NEEDS_QUOTES = re.compile(r"""(?:^[ \t]*-|:)[ \t]+[-?!&*%@`|>,"'\[\]{}]|: .*:(?:\s|$)""")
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
        self.height = 1
        self._keys: set[str] = set()
        self._open_key: Any = None

    def add(self, event: Any) -> Any:
        """Returns the event of the key whose value this is, if it is one."""
        key, self._open_key = self._open_key, None
        if self.is_mapping and key is None:
            if not isinstance(event, yaml.ScalarEvent):
                _refuse(event, "a key must be text. Quote a value that starts with { or [")
            if event.value in self._keys:
                _refuse(event, f"the key {quote_key(event.value)} is repeated")
            self._keys.add(event.value)
            self._open_key = event
        return key


def load(text: str, source: str, first_line: int, warn: Callable[[str], object]) -> Any:
    if "\n%TAG" in text:  # The parser compares each with all before it, and no tag is supported anyway.
        invalid(source, "has a %TAG directive. Remove it.")
    try:
        for key in _inspect(text):
            warn(
                f"{source}, line {first_line + key.start_mark.line}: `{key.value}` ends at ' #', where YAML starts a "
                "comment. Put the value in quotes, with the # inside them if it is part of the text."
            )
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
    """The parser says neither which character it stumbled on nor what to do, and a tab cannot be seen."""
    problem = ", ".join(filter(None, [error.context, error.problem]))
    if not isinstance(error, yaml.scanner.ScannerError | yaml.parser.ParserError) or error.problem_mark is None:
        return problem
    index = error.problem_mark.index
    if text.startswith("\t", index):
        return "is indented with a tab. YAML takes only spaces."
    if hint := hint_near(text, error.problem_mark.line + 1):
        return problem + hint
    if _NEEDS_QUOTES.search(text[index - min(error.problem_mark.column, 1000) : index + 2]):
        return f"{problem}. Quote the whole of a value that has ': ' in it, or starts with punctuation"
    return problem


def _inspect(text: str) -> list[Any]:
    """Refuse, before anything is built, what would be misread, or too deep or large once its aliases are expanded.

    Returns the keys whose values a comment may have cut short.
    """
    cut_short = []
    unused_anchors: dict[str | None, Any] = {}
    values = characters = 0
    anchors: dict[str | None, tuple[int, int, int]] = {}  # The values, characters and height that each stands for.
    parents: list[_Collection] = []
    for event in yaml.parse(text, _Loader):
        key = parents[-1].add(event) if parents and isinstance(event, yaml.NodeEvent) else None
        if getattr(event, "tag", None) not in (None, f"{_TAG}str"):
            _refuse(event, "YAML would take the ! for a tag, and drop it. Quote a value that starts with !")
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
            if event.anchor and not event.style and key and key.value in _PROMPTS_AND_COMMANDS:
                unused_anchors[event.anchor] = event
            if key and not event.style and _is_cut_short(key, event, text):
                cut_short.append(key)
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchors:
                _refuse(event, "this alias names nothing that ends before it. Quote a value that starts with *")
            unused_anchors.pop(event.anchor, None)
            more_values, more_characters, height = anchors[event.anchor]
            values, characters = values + more_values, characters + more_characters
        if parents:
            parents[-1].height = max(parents[-1].height, height + 1)
        if len(parents) + height > MAX_DEPTH:
            _refuse(event, TOO_DEEP)
        if values > MAX_VALUES or characters > MAX_FILE_BYTES:
            _refuse(event, f"expands to over {MAX_VALUES:,} values or {MAX_FILE_BYTES >> 20} MiB")
    for event in unused_anchors.values():
        _refuse(event, "YAML would drop the word after &, as an anchor. Quote a value that starts with &")
    return cut_short


def _is_cut_short(key: Any, value: Any, text: str) -> bool:
    """Whether a comment follows an unquoted prompt or command. A value that ended at a comma is refused."""
    if not value.value and ":" not in text[key.end_mark.index : value.end_mark.index]:
        _refuse(key, "an entry has no value. Write KEY: VALUE, and quote a value that has a comma or starts with {")
    if not (comment := _COMMENT.match(text, value.end_mark.index)):
        return False
    if key.value in _PROMPTS_AND_COMMANDS and value.value:
        return True
    return bool(comment["first"]) and key.value in (*_PROMPTS_AND_COMMANDS, "description")  # As in `#123`.


def _refuse(event: Any, problem: str) -> NoReturn:
    raise yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)
