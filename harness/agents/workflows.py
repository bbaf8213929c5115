"""Workflows defined in Python. Each stands for the files that would define it under an agent's `workflows/`."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, is_dataclass
from pathlib import PurePosixPath
from typing import Any

from harness.agents.files import File
from harness.contract.checks import check_fields, invalid, naming
from harness.contract.data import plain
from harness.contract.spec import StrPath
from harness.documents.reading import as_file_data, read_text

VERSION = 1
PROGRAM_FILE, SCRIPT_FILE = "workflow.py", "script.js"
YAML_SUFFIXES = (".yaml", ".yml")

_BODIES = ("steps", "handler", "program_path", "script", "script_path", "native_name")


@dataclass(frozen=True)
class Step:
    """One step of a graph. What it refers to is checked when its workflow starts, before any step runs."""

    name: str
    """What other steps call it."""
    prompt: str = ""
    """It may hold `{input}` and `{STEP}`. If `run` is a command, this is its standard input."""
    _: KW_ONLY
    agent: str | None = None
    """One of the subagents. None is `main`, the agent itself."""
    depends_on: Sequence[str] = ()
    """Steps that must succeed first, besides those that its placeholders name."""
    output_schema: Mapping[str, Any] | type | None = None
    """A JSON Schema, or a pydantic model to take it from. The step's `data` is plain JSON either way."""
    run: Mapping[str, Any] | str | None = None
    """The options of its run, such as `harness` and `effort`. Or a shell command, in place of an agent."""


@dataclass(frozen=True)
class Workflow:
    """A workflow for `Agent(workflows=...)` or `run_workflow`.

    It has exactly one of `steps`, `handler`, `program_path`, `script`, `script_path` and `native_name`. A file is read
    at once. Raises `HarnessError`, naming the field, for a wrong value or a file that cannot be read.
    """

    name: str
    """What it is run and saved as."""
    _: KW_ONLY
    description: str | None = None
    """What it is for."""
    args: Any = None
    """Its input, where a run gives none. JSON data."""
    steps: Sequence[Step] = ()
    """A graph."""
    handler: Callable[..., object] | None = None
    """A function of `ctx`. An agent that has one cannot be saved."""
    program_path: StrPath | None = None
    """A Python file that defines `main(ctx)`."""
    script: str | None = field(default=None, repr=False)
    """JavaScript for Claude Code's own workflow runtime."""
    script_path: StrPath | None = None
    """A file that holds such a script."""
    native_name: str | None = None
    """The name of a script that Claude Code has already."""
    _files: Mapping[str, File] = field(init=False, default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        check_fields(self)
        if not re.fullmatch(r"[^./][^/]*", self.name):
            invalid("name", f"{self.name!r} cannot be the name of a folder")
        with naming(f"workflow {self.name!r}"):
            if len(bodies := [name for name in _BODIES if getattr(self, name)]) != 1:
                invalid(" and ".join(bodies) or "steps", f"give exactly one of {', '.join(_BODIES)}")
            object.__setattr__(self, "_files", {path: File(text.encode()) for path, text in self._texts().items()})

    def _texts(self) -> dict[str, str]:
        """The text of each of its files, by path from `workflows/`."""
        from harness.documents.strict_yaml import dump

        steps = [_step_data(step) for step in self.steps] or None
        settings = {"description": self.description, "args": self.args, "steps": steps, "native_name": self.native_name}
        stated = {key: as_file_data(value, key) for key, value in settings.items() if value is not None}
        text = dump({"version": VERSION, **stated})
        if self.program_path:
            return {f"{self.name}/workflow.yaml": text, f"{self.name}/{PROGRAM_FILE}": read_text(self.program_path)}
        if script := (read_text(self.script_path) if self.script_path else self.script):
            return {f"{self.name}/workflow.yaml": text, f"{self.name}/{SCRIPT_FILE}": script}
        return {f"{self.name}.yaml": text}


def workflow_of_file(file: str) -> str | None:
    """The workflow that a file under `workflows/` belongs to."""
    path = PurePosixPath(file)
    if any(part.startswith(".") for part in path.parts) or len(path.parts) > 2:
        return None
    if len(path.parts) == 2:
        return path.parts[0]
    return path.stem if path.suffix.lower() in YAML_SUFFIXES else None


def _step_data(step: Step) -> dict[str, object]:
    schema, run = step.output_schema, step.run
    if isinstance(schema, type) and hasattr(schema, "model_json_schema"):
        schema = schema.model_json_schema()
    if isinstance(run, Mapping):  # A goal, tools or permissions may be given as their classes.
        run = {key: plain(value) if is_dataclass(value) else value for key, value in run.items()}
    data = vars(step) | {"output_schema": schema, "run": run}
    return {key: value for key, value in data.items() if value not in (None, "", ())}
