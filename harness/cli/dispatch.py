"""From the words of a command line to the function that they name. A command is imported only when it is needed."""

from __future__ import annotations

import importlib
import inspect
import os
from collections.abc import Callable
from types import ModuleType
from typing import Annotated, Any, get_args, get_origin

import typer
from typer.core import TyperGroup
from typer.main import get_command

from harness import __version__
from harness.cli import commands
from harness.cli.exits import OK
from harness.cli.output import STDOUT
from harness.contract.checks import suggestion
from harness.contract.errors import HarnessError

_NEEDS_NO_CONVERSION = (str, str | None, bool | None, list[str], list[str] | None)


def dispatch(arguments: list[str]) -> int:
    """Run a command, and return its exit status. A usage error is raised as a refusal like any other."""
    if arguments[:1] == ["--version"]:
        STDOUT.line(f"harness {__version__}")
        return OK
    root = Folder("harness", commands)
    try:
        with root.make_context("harness", list(arguments)) as context:
            return root.invoke(context) or OK
    except typer.Exit as stop:
        return stop.exit_code
    except typer.TyperException as error:
        context = getattr(error, "ctx", None)
        advice = f" See `{context.command_path} --help`." if context else ""
        raise HarnessError("invalid-options", error.format_message() + advice) from None


class Folder(TyperGroup):
    """A package as a group of commands: each module in it is a command, and each package a further group."""

    def __init__(self, name: str, package: ModuleType) -> None:
        super().__init__(name=name, help=package.__doc__)
        self._package = package

    def list_commands(self, ctx: Any) -> list[str]:
        entries = (entry for entry in os.scandir(self._package.__path__[0]) if entry.name[0].isalpha())
        modules = (entry.name.removesuffix(".py") for entry in entries if entry.is_dir() or entry.name.endswith(".py"))
        return sorted(module.replace("_", "-") for module in modules)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name not in (names := self.list_commands(ctx)):
            ctx.fail(f"No such command {cmd_name!r}. {suggestion(cmd_name, names)}")
        module = importlib.import_module(f"{self._package.__name__}.{cmd_name.replace('-', '_')}")
        return Folder(cmd_name, module) if hasattr(module, "__path__") else _command(cmd_name, module.command)

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        return super().parse_args(ctx, ["--help"] if args in ([], ["-h"]) else args)


def _command(name: str, function: Callable[..., int | None]) -> Any:
    app = typer.Typer(add_completion=False)
    app.command(name)(function)
    command, parameters = get_command(app), inspect.signature(function).parameters
    for parameter in command.params:
        if _is_taken_as_typed(parameters[parameter.name].annotation):
            parameter.get_runtime_param = _AsTyped  # type: ignore[attr-defined]
    return command


def _is_taken_as_typed(annotation: Any) -> bool:
    if get_origin(annotation) is not Annotated:
        return False
    kind, info = get_args(annotation)[:2]
    return kind in _NEEDS_NO_CONVERSION and info.parser is None and info.envvar is None


class _AsTyped:
    """Typer converts even text to text through pydantic, whose import would double the time to start."""

    def coerce(self, value: Any, param: Any, ctx: Any) -> Any:
        return () if value is None and (param.multiple or param.nargs == -1) else value
