"""Finding one workflow among an agent's files. A fault names its file. What its steps mean is not checked here."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from harness.agents.files import Tree
from harness.agents.parts import AgentParts, slug
from harness.agents.workflows import PROGRAM_FILE, SCRIPT_FILE, VERSION, YAML_SUFFIXES, workflow_of_file
from harness.contract.checks import check_value, check_version, invalid, naming, suggestion
from harness.documents.reading import as_settings, decode_text, parse_yaml, split_front_matter

_SCRIPT_KEYS = ("script", "script_path", "native_name")
_KEYS = (
    "version",
    "name",
    "description",
    "language",
    "args",
    "steps",
    "program_path",
    "resume_from_run_id",
    *_SCRIPT_KEYS,
)
_STEP_KEYS = ("name", "description", "agent", "prompt", "depends_on", "output_schema", "run")
_OTHER_SPELLINGS = {
    "depends": "depends_on",
    "schema": "output_schema",
    "scriptPath": "script_path",
    "resumeFromRunId": "resume_from_run_id",
    "nativeName": "native_name",
}


@dataclass(frozen=True)
class StepList:
    """The steps of a graph, as they were written."""

    steps: Sequence[tuple[str, dict[str, Any]]]
    """Where each is, and its keys."""
    place: Path


@dataclass(frozen=True)
class Program:
    path: Path
    code: bytes = field(repr=False)


@dataclass(frozen=True)
class Script:
    """JavaScript for a CLI's own workflow runtime. With no `text`, it is one that the CLI knows as `saved_as`."""

    text: str | None
    saved_as: str | None = None


Body = StepList | Program | Script | Callable[..., object]


@dataclass(frozen=True)
class LoadedWorkflow:
    name: str
    body: Body
    description: str | None
    args: Any
    """Its input, where a run gives none."""
    sources: Mapping[str, bytes] = field(repr=False)
    """The files that it was read from, by their paths in the agent's folder."""
    warnings: Sequence[str] = ()

    def script_text(self) -> str | None:
        """Its script, if it has one, as the runtime wants it: beginning with its name and description."""
        if not isinstance(self.body, Script) or self.body.text is None:
            return None
        if re.search(r"^\s*export\s+const\s+meta\b", self.body.text, re.MULTILINE):
            return f"{self.body.text}\n"
        meta = {"name": slug(self.name), "description": self.description or self.name}
        return f"export const meta = {json.dumps(meta)}\n\n{self.body.text}\n"


def workflow_names(agent: AgentParts) -> list[str]:
    return sorted(set(filter(None, map(workflow_of_file, agent.workflow_files))))


def load_workflow(agent: AgentParts, name: str) -> LoadedWorkflow:
    if name not in (names := workflow_names(agent)):
        advice = suggestion(name, names) if names else "It has no workflows at all."
        invalid(str(agent.folder or "agent"), f"has no workflow {name!r}. {advice}")
    return _Reader(agent, name).workflow()


class _Reader:
    def __init__(self, agent: AgentParts, name: str) -> None:
        self._agent, self._name = agent, name
        self._root = Path(agent.folder or "", "workflows")
        self._files = sorted(file for file in agent.workflow_files if workflow_of_file(file) == name)
        self._sources: dict[str, bytes] = {}
        self._warnings: list[str] = []

    def workflow(self) -> LoadedWorkflow:
        settings, file = self._settings()
        body = self._body(settings, self._root / (file or self._name))
        if body == Script(""):
            invalid(str(self._root / self._name), "its script is empty")
        description, args = settings.get("description"), settings.get("args")
        return LoadedWorkflow(self._name, body, description, args, self._sources, self._warnings)

    def _settings(self) -> tuple[dict[str, Any], str | None]:
        alone = [file for file in self._files if "/" not in file]
        inside = [file for suffix in YAML_SUFFIXES for file in self._named(f"workflow{suffix}")]
        if len(rivals := self._files if alone else inside) > 1:
            invalid(str(self._root), f"{rivals[0]} and {rivals[1]} both define {self._name!r}. Keep one.")
        if not rivals:
            return {}, None
        path = self._root / (file := rivals[0])
        data = parse_yaml(self._text(file), str(path), warn=self._warnings.append)
        if isinstance(data, dict) and "version" in data:
            check_version(path, data.get("version"), VERSION)
        settings = _keys(data, _KEYS, str(path))
        with naming(path):
            for key in ("description", "language", "program_path", *_SCRIPT_KEYS):
                check_value(key, settings.get(key), str | None)
            _check_name(settings, self._name)
            if "resume_from_run_id" in settings:
                advice = "Remove it. To go on with a run that harness began, pass `--resume ID`."
                invalid("resume_from_run_id", f"names a run of an earlier Claude Code session. {advice}")
        return settings, file

    def _body(self, settings: Mapping[str, Any], place: Path) -> Body:
        bodies = [*self._named(PROGRAM_FILE), *self._named(SCRIPT_FILE)]
        bodies += [key for key in ("steps", "program_path", "script", "script_path") if settings.get(key)]
        if len(bodies) > 1:
            invalid(str(place), f"has both {bodies[0]} and {bodies[1]}. A workflow is one or the other.")
        match bodies:
            case [] if (defined := self._agent.workflows.get(self._name)) and defined.handler:
                return defined.handler
            case [] if "native_name" in settings:
                return Script(None, settings["native_name"])
            case []:
                return StepList(self._markdown_steps(), place)
            case ["steps"]:
                return StepList(_listed_steps(settings["steps"], place), place)
            case ["script"]:
                return Script(settings["script"].strip())
            case ["script_path"]:
                return Script(self._pointed_at(settings["script_path"], place)[1].strip())
            case ["program_path"]:
                path, text = self._pointed_at(settings["program_path"], place)
                return Program(path, text.encode())
        if bodies[0].lower().endswith(SCRIPT_FILE):
            return Script(self._text(bodies[0]).strip())
        return Program(self._root / bodies[0], self._content(bodies[0]))

    def _markdown_steps(self) -> list[tuple[str, dict[str, Any]]]:
        steps = []
        for file in self._files:
            path = self._root / file
            if path.suffix.lower() == ".md" and path.stem.upper() != "README":
                header, prompt = split_front_matter(self._text(file), str(path), self._warnings.append)
                data = _keys(header, [key for key in _STEP_KEYS if key != "prompt"], str(path))
                with naming(path):
                    _check_name(data, path.stem)
                steps.append((str(path), data | {"name": path.stem, "prompt": prompt}))
        return steps

    def _pointed_at(self, relative: str, place: Path) -> tuple[Path, str]:
        """A file that the settings name. It is looked for beside them, then in the agent's folder."""
        if self._agent.folder is None:
            invalid(str(place), f"names {relative}, which an agent has only in a folder")
        path = place.parent / relative if (place.parent / relative).exists() else self._agent.folder / relative
        if not path.is_file() or not path.resolve().is_relative_to(self._agent.folder.resolve()):
            invalid(str(place), f"names {relative}, which is no file in the agent's folder. Copy it there.")
        text = Tree(self._agent.folder).text(path)
        self._sources[relative] = text.encode()
        return path, text

    def _named(self, name: str) -> list[str]:
        return [file for file in self._files if file.partition("/")[2].lower() == name]

    def _content(self, file: str) -> bytes:
        content = self._agent.workflow_files[file].content.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        self._sources[f"workflows/{file}"] = content
        return content

    def _text(self, file: str) -> str:
        return decode_text(self._content(file), str(self._root / file))


def _listed_steps(steps: object, place: Path) -> list[tuple[str, dict[str, Any]]]:
    if not isinstance(steps, list):
        invalid(f"{place}: steps", "expected a list, in which each step starts with `- name:`")
    entries = []
    for number, step in enumerate(steps, 1):
        data = _keys(step, _STEP_KEYS, where := f"{place}: step {number}")
        if not (name := as_name(data.get("name"))) or not isinstance(name, str):
            invalid(where, "needs a name")
        entries.append((f"{place}: step {name!r}", data | {"name": name}))
    return entries


def _keys(data: object, known: Collection[str], where: str) -> dict[str, Any]:
    """The keys that have a value, under their usual spellings."""
    given = as_settings(where, data)
    for other, usual in _OTHER_SPELLINGS.items():
        if other in given and usual in given:
            invalid(where, f"has both {other} and {usual}. Keep one.")
    return as_settings(where, {_OTHER_SPELLINGS.get(key, key): value for key, value in given.items()}, known)


def _check_name(data: Mapping[str, Any], name: str) -> None:
    if as_name(data.get("name", name)) != name:
        invalid("name", f"is {data['name']!r}, but its path names it {name!r}")


def as_name(value: Any) -> Any:
    """YAML reads the name of `1.md` as a number."""
    return str(value) if type(value) is int else value
