"""The four tools. Each class is both what the model is told about a tool and the check on what it sends back."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError
from pydantic_core import SchemaError

from harness.builtin.errors import Denied, ToolError
from harness.builtin.patches import Patch, make_patch
from harness.builtin.workspace import Workspace, normalised

MAX_SECONDS = 10
MAX_OUTPUT_CHARACTERS = 20_000
MAX_PASSAGE_CHARACTERS = 20_000
MAX_LINE_CHARACTERS = 2000

_Path = Annotated[str, Field(max_length=4096, description="Relative to the workspace.")]


@dataclass
class Toolbox:
    workspace: Workspace
    approve: Callable[[Patch], bool]
    files_read: set[str] = field(default_factory=set)

    def run(self, name: str, arguments: str) -> str:
        """Do what the model asked, in its own unchecked words. Raises `ToolError`."""
        if name not in TOOLS:
            raise ToolError(f"there is no tool {name!r}. There are only {', '.join(TOOLS)}")
        try:
            tool = TOOLS[name].model_validate_json(arguments)
        except ValidationError as error:
            faults = (f"{'.'.join(map(str, fault['loc'])) or 'arguments'}: {fault['msg']}" for fault in error.errors())
            raise ToolError("; ".join(faults)) from None
        return clipped(tool.run(self))


class Tool(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")

    def run(self, toolbox: Toolbox) -> str:
        raise NotImplementedError


class ListFiles(Tool):
    """List the files in a folder and below it, the shallowest first."""

    path: _Path = "."

    def run(self, toolbox: Toolbox) -> str:
        return _gather(toolbox.workspace.walk(self.path), advice="List one folder at a time.") or "No files."


class SearchCode(Tool):
    """Find the lines that match a regular expression, in a file or below a folder."""

    pattern: str = Field(min_length=1, max_length=1000, description="No look-around or backreferences. (?i) works.")
    path: _Path = "."

    def run(self, toolbox: Toolbox) -> str:
        return _gather(self._search(toolbox.workspace), advice="Narrow the pattern or the path.") or "No matches."

    def _search(self, workspace: Workspace) -> Iterator[str | None]:
        matches = _matcher(self.pattern)
        for path in workspace.walk(self.path):
            yield None
            with suppress(ToolError):  # Binary, huge and secret files have no lines to find.
                for number, line in enumerate(workspace.read(path).lines if path else [], 1):
                    yield f"{path}:{number}: {_shortened(line)}" if matches(line[:MAX_LINE_CHARACTERS]) else None


class ReadFile(Tool):
    """Read a text file. Each line comes after its number and a tab, which are not part of it."""

    path: _Path
    start_line: int = Field(default=1, ge=1)

    def run(self, toolbox: Toolbox) -> str:
        lines = toolbox.workspace.read(self.path).lines
        if self.start_line > max(len(lines), 1):
            raise ToolError(f"{self.path} has only {len(lines)} lines")
        toolbox.files_read.add(normalised(self.path))
        wanted = enumerate(lines[self.start_line - 1 :], self.start_line)
        numbered = (f"{number}\t{_shortened(line)}" for number, line in wanted)
        return _gather(numbered, advice=f"Read on with start_line: it has {len(lines)} lines.") or "The file is empty."


class ProposePatch(Tool):
    """Swap one exact passage in a text file that exists. The user may deny it."""

    path: _Path
    old_text: str = Field(min_length=1, max_length=MAX_PASSAGE_CHARACTERS, description="It must occur exactly once.")
    new_text: str = Field(max_length=MAX_PASSAGE_CHARACTERS)

    def run(self, toolbox: Toolbox) -> str:
        original = toolbox.workspace.read(self.path)
        patch = make_patch(original, self.old_text, self.new_text)
        if not toolbox.approve(patch):
            raise Denied(f"the patch was denied, so {original.path} is unchanged")
        toolbox.workspace.replace(original, patch.result)
        return f"Patched {patch.headline}."


TOOLS: dict[str, type[Tool]] = {
    "list_files": ListFiles,
    "search_code": SearchCode,
    "read_file": ReadFile,
    "propose_patch": ProposePatch,
}


def tool_definitions() -> list[dict[str, Any]]:
    # A strict definition could have no optional argument.
    return [
        {"type": "function", "name": name, "description": tool.__doc__, "parameters": _schema(tool), "strict": False}
        for name, tool in TOOLS.items()
    ]


def clipped(output: str) -> str:
    """Within the limit, and fit for JSON: a file's name need not be UTF-8."""
    return output[:MAX_OUTPUT_CHARACTERS].encode(errors="replace").decode()


def _schema(tool: type[Tool]) -> dict[str, Any]:
    return {key: value for key, value in tool.model_json_schema().items() if key not in ("title", "description")}


def _gather(lines: Iterable[str | None], *, advice: str) -> str:
    """As many lines as time and room allow. A None adds nothing, and lets slow work be stopped."""
    kept: list[str] = []
    room, deadline = MAX_OUTPUT_CHARACTERS - 200, time.monotonic() + MAX_SECONDS
    for line in lines:
        if time.monotonic() > deadline:
            return "\n".join([*kept, f"[Stopped after {MAX_SECONDS} seconds. {advice}]"])
        if line is not None:
            if (room := room - len(line) - 1) < 0:
                return "\n".join([*kept, f"[There is more. {advice}]"])
            kept.append(line)
    return "\n".join(kept)


def _shortened(line: str) -> str:
    return line if len(line) <= MAX_LINE_CHARACTERS else f"{line[:MAX_LINE_CHARACTERS]} [The line is cut here.]"


def _matcher(pattern: str) -> Callable[[str], bool]:
    """pydantic's engine takes linear time. With `re`, a short pattern can take years, or all the memory there is."""
    try:
        return TypeAdapter(Annotated[str, Field(pattern=pattern)]).validator.isinstance_python
    except SchemaError as error:
        raise ToolError(f"pattern: {str(error).rpartition('rror: ')[2]}") from None
