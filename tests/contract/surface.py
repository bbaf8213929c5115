"""The public surface as lines of text, one fact each. `python -m tests.contract.surface` adds new ones to the pin."""

import dataclasses
import importlib
import inspect
import re
import sys
import typing
from pathlib import Path

from harness.cli import commands
from harness.cli.dispatch import Folder
from harness.hosts.schemas import TYPES, json_schema

PIN = Path(__file__).with_name("surface.txt")
NAMESPACES = ("harness", "harness.adapters", "harness.parsers", "harness.rehearsal")
PROTOCOLS = {"__enter__", "__aenter__", "__iter__", "__aiter__"}
PLAIN = (str, int, float, bool, tuple, type(None))


def pinned():
    return set(PIN.read_text().splitlines())


def current():
    return {*PythonSurface().facts(), *command_facts(Folder("harness", commands), "harness"), *json_facts()}


class PythonSurface:
    """The exported names, and every class of ours that their annotations lead to."""

    def __init__(self):
        self._classes = []

    def facts(self):
        for namespace in map(importlib.import_module, NAMESPACES):
            for name in namespace.__all__:
                yield f"import {namespace.__name__}.{name}"
                if inspect.isclass(value := getattr(namespace, name)):
                    self._reach(value)
                else:
                    yield from self._function(name, value)
        for cls in self._classes:  # It grows meanwhile.
            yield from self._class(cls)

    def _class(self, cls):
        ours = [base for base in cls.__mro__ if base.__module__.startswith("harness.")]
        if dataclasses.is_dataclass(cls):
            yield from parameter_facts(cls.__name__, cls)
        declared_by = {name: base for base in reversed(ours) for name in inspect.get_annotations(base)}
        for name, base in declared_by.items():
            if not name.startswith("_"):
                yield from self._typed(f"attribute {cls.__name__}.{name}", inspect.get_annotations(base)[name], base)
        for base in ours:
            for name, member in vars(base).items():
                if name.startswith("_") and name not in PROTOCOLS:
                    continue
                if isinstance(member, property):
                    returns = inspect.get_annotations(member.fget).get("return")
                    yield from self._typed(f"attribute {cls.__name__}.{name}", returns, base)
                elif inspect.isfunction(function := getattr(member, "__func__", member)):
                    yield from self._function(f"{cls.__name__}.{name}", function)

    def _function(self, name, function):
        function = inspect.unwrap(function)
        yield f"{'async ' * inspect.iscoroutinefunction(function)}def {name}"
        yield from parameter_facts(name, function)
        for parameter, annotation in inspect.get_annotations(function).items():
            list(self._typed(parameter, annotation, function))

    def _typed(self, fact, annotation, owner):
        yield fact
        for part in parts_of(resolved(annotation, owner)):
            if typing.get_origin(part) is typing.Literal:
                yield from (f"{fact} may be {value!r}" for value in typing.get_args(part))
            elif inspect.isclass(part):
                self._reach(part)

    def _reach(self, cls):
        if cls.__module__.startswith("harness.") and not cls.__name__.startswith("_") and cls not in self._classes:
            self._classes.append(cls)


def resolved(annotation, owner):
    """An annotation's value. A name that is imported only for type checkers is an export, or else any container."""
    annotation = getattr(annotation, "__forward_arg__", annotation)
    if not isinstance(annotation, str):
        return annotation
    names, exports = vars(sys.modules[owner.__module__]), importlib.import_module("harness")
    missing = {word: getattr(exports, word, tuple) for word in re.findall(r"\b[A-Z]\w+", annotation)}
    return eval(annotation, missing | names)


def parts_of(annotation):
    yield annotation
    for argument in annotation if isinstance(annotation, list) else typing.get_args(annotation):
        yield from parts_of(argument)


def parameter_facts(name, function):
    parameters = [each for each in inspect.signature(function).parameters.values() if each.name not in ("self", "cls")]
    for position, parameter in enumerate(parameters):
        if parameter.name.startswith("_"):
            continue
        fact = f"argument {name}({parameter.name})"
        yield fact
        if parameter.kind in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD):
            yield f"{fact} is number {position + 1}"
        if parameter.default is not parameter.empty:
            yield (
                f"{fact} defaults to {parameter.default!r:.80}"
                if is_plain(parameter.default)
                else f"{fact} is optional"
            )


def is_plain(value):
    return isinstance(value, PLAIN) and (not isinstance(value, tuple) or all(map(is_plain, value)))


def command_facts(command, words):
    yield f"command {words}"
    if isinstance(command, Folder):
        for name in command.list_commands(None):
            yield from command_facts(command.get_command(None, name), f"{words} {name}")
    for parameter in command.params:
        yield from (f"command {words} {flag}" for flag in (*parameter.opts, *parameter.secondary_opts))


def json_facts():
    for name in TYPES:
        schema = json_schema(name)
        for title, definition in {name: schema, **schema.get("$defs", {})}.items():
            for shape in definition.get("anyOf", definition.get("oneOf", [definition])):
                yield from (f"json {title}.{field}" for field in shape.get("properties", ()))


if __name__ == "__main__":
    PIN.write_text("".join(f"{fact}\n" for fact in sorted(pinned() | current())))
