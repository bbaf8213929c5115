"""An agent's `workflows/` -> Workflow. A fault names its file, and is found before anything runs."""

from __future__ import annotations

import graphlib
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

from harness.agents.definition import Agent
from harness.agents.files import Tree
from harness.contract.checks import check_value, check_version, invalid, naming, suggestion
from harness.documents.reading import as_settings, decode_text, parse_yaml, split_front_matter
from harness.workflows.flows.definition import INPUT, Graph, GraphStep, Program, Script, Workflow
from harness.workflows.flows.options import MAIN, checked_options, find_agent
from harness.workflows.flows.placeholders import names_in_command, names_in_prompt

VERSION = 1
MAX_STEPS = 1000

_PROGRAM_FILE, _SCRIPT_FILE = "workflow.py", "script.js"
_YAML_SUFFIXES = (".yaml", ".yml")
_SCRIPT_KEYS = ("script", "script_path", "native_name")
_KEYS = ("version", "name", "description", "language", "args", "steps", "program_path", *_SCRIPT_KEYS)
_STEP_KEYS = ("name", "description", "agent", "prompt", "depends_on", "output_schema", "run")
_OTHER_SPELLINGS = {
    "depends": "depends_on",
    "schema": "output_schema",
    "scriptPath": "script_path",
    "nativeName": "native_name",
}


def workflow_names(agent: Agent) -> list[str]:
    return sorted(set(filter(None, map(_owner, agent.workflow_files))))


def load_workflow(agent: Agent, name: str) -> Workflow:
    if name not in (names := workflow_names(agent)):
        advice = suggestion(name, names) if names else "It has no workflows at all."
        invalid(str(agent.folder or "agent"), f"has no workflow {name!r}. {advice}")
    return _Reader(agent, name).workflow()


def _owner(file: str) -> str | None:
    """The workflow that a file under `workflows/` belongs to."""
    path = PurePosixPath(file)
    if any(part.startswith(".") for part in path.parts) or len(path.parts) > 2:
        return None
    if len(path.parts) == 2:
        return path.parts[0]
    return path.stem if path.suffix.lower() in _YAML_SUFFIXES else None


class _Reader:
    def __init__(self, agent: Agent, name: str) -> None:
        self._agent, self._name = agent, name
        self._root = Path(agent.folder or "", "workflows")
        self._files = sorted(file for file in agent.workflow_files if _owner(file) == name)
        self._sources: dict[str, bytes] = {}

    def workflow(self) -> Workflow:
        settings, file = self._settings()
        body = self._body(settings, self._root / (file or self._name))
        if body == Script(""):
            invalid(str(self._root / self._name), "its script is empty")
        return Workflow(self._name, body, settings.get("description"), settings.get("args"), self._sources)

    def _settings(self) -> tuple[dict[str, Any], str | None]:
        alone = [file for file in self._files if "/" not in file]
        inside = [file for suffix in _YAML_SUFFIXES for file in self._named(f"workflow{suffix}")]
        if len(rivals := self._files if alone else inside) > 1:
            invalid(str(self._root), f"{rivals[0]} and {rivals[1]} both define {self._name!r}. Keep one.")
        if not rivals:
            return {}, None
        path = self._root / (file := rivals[0])
        data = parse_yaml(self._text(file), str(path))
        if isinstance(data, dict) and "version" in data:
            check_version(path, data.get("version"), VERSION)
        settings = _keys(data, _KEYS, str(path))
        with naming(path):
            for key in ("description", "language", "program_path", *_SCRIPT_KEYS):
                check_value(key, settings.get(key), str | None)
            _check_name(settings, self._name)
        return settings, file

    def _body(self, settings: Mapping[str, Any], place: Path) -> Graph | Program | Script:
        bodies = [*self._named(_PROGRAM_FILE), *self._named(_SCRIPT_FILE)]
        bodies += [key for key in ("steps", "program_path", "script", "script_path") if settings.get(key)]
        if len(bodies) > 1:
            invalid(str(place), f"has both {bodies[0]} and {bodies[1]}. A workflow is one or the other.")
        match bodies:
            case [] if "native_name" in settings:
                return Script(None, settings["native_name"])
            case []:
                return self._graph(self._markdown_steps(), place)
            case ["steps"]:
                return self._graph(_listed_steps(settings["steps"], place), place)
            case ["script"]:
                return Script(settings["script"].strip())
            case ["script_path"]:
                return Script(self._pointed_at(settings["script_path"], place)[1].strip())
            case ["program_path"]:
                path, text = self._pointed_at(settings["program_path"], place)
                return Program(path, text.encode())
        if bodies[0].lower().endswith(_SCRIPT_FILE):
            return Script(self._text(bodies[0]).strip())
        return Program(self._root / bodies[0], self._content(bodies[0]))

    def _markdown_steps(self) -> list[tuple[str, dict[str, Any]]]:
        steps = []
        for file in self._files:
            path = self._root / file
            if path.suffix.lower() == ".md" and path.stem.upper() != "README":
                header, prompt = split_front_matter(self._text(file), str(path))
                data = _keys(header, [key for key in _STEP_KEYS if key != "prompt"], str(path))
                with naming(path):
                    _check_name(data, path.stem)
                steps.append((str(path), data | {"name": path.stem, "prompt": prompt}))
        return steps

    def _graph(self, entries: Sequence[tuple[str, dict[str, Any]]], place: Path) -> Graph:
        if not entries:
            invalid(str(place), f"has no steps, no {_PROGRAM_FILE} and no {_SCRIPT_FILE}")
        if len(entries) > MAX_STEPS:
            invalid(str(place), f"has more than {MAX_STEPS:,} steps")
        names = {INPUT: None}
        for where, data in entries:
            if data["name"] in names:
                invalid(where, f"the name {data['name']!r} is taken")
            names[data["name"]] = None
        steps = []
        for where, data in entries:
            with naming(where):
                steps.append(_step(data, names, self._agent))
        try:
            graphlib.TopologicalSorter({step.name: sorted(step.needs) for step in steps}).prepare()
        except graphlib.CycleError as cycle:
            invalid(str(place), f"its steps wait for each other: {' needs '.join(reversed(cycle.args[1]))}")
        return Graph(tuple(steps))

    def _pointed_at(self, relative: str, place: Path) -> tuple[Path, str]:
        """A file that the settings name. It is looked for beside them, then in the agent's folder."""
        if self._agent.folder is None:
            invalid(str(place), f"names {relative}, which an agent has only in a folder")
        path = place.parent / relative if (place.parent / relative).exists() else self._agent.folder / relative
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
        if not (name := _as_name(data.get("name"))) or not isinstance(name, str):
            invalid(where, "needs a name")
        entries.append((f"{place}: step {name!r}", data | {"name": name}))
    return entries


def _step(data: Mapping[str, Any], names: Collection[str], agent: Agent) -> GraphStep:
    check_value("prompt", text := data.get("prompt", ""), str)
    check_value("run", run := data.get("run", {}), str | Mapping[str, Any])
    needs = names_in_prompt(text, names) | _dependencies(data.get("depends_on", []), names)
    if isinstance(run, str):
        if not run.strip():
            invalid("run", "is empty")
        for key in data.keys() & {"agent", "output_schema"}:
            invalid(key, "does not go with a command in `run`")
        return GraphStep(data["name"], text, MAIN, {}, run, frozenset(needs | names_in_command(run, names)))
    if not text.strip():
        invalid("prompt", "is empty")
    find_agent(agent, agent_name := data.get("agent", MAIN))
    options = checked_options(run | {key: data[key] for key in data.keys() & {"output_schema"}})
    return GraphStep(data["name"], text, agent_name, options, None, frozenset(needs))


def _dependencies(given: object, names: Collection[str]) -> set[str]:
    needs = [_as_name(name) for name in (given if isinstance(given, list) else [given])]
    check_value("depends_on", needs, Sequence[str])
    steps = [name for name in names if name != INPUT]
    for name in needs:
        if name not in steps:
            advice = "Write several as [one, two]." if "," in name else suggestion(name, steps)
            invalid("depends_on", f"there is no step {name!r}. {advice}")
    return set(needs)


def _keys(data: object, known: Collection[str], where: str) -> dict[str, Any]:
    """The keys that have a value, under their usual spellings."""
    given = as_settings(where, data)
    for other, usual in _OTHER_SPELLINGS.items():
        if other in given and usual in given:
            invalid(where, f"has both {other} and {usual}. Keep one.")
    return as_settings(where, {_OTHER_SPELLINGS.get(key, key): value for key, value in given.items()}, known)


def _check_name(data: Mapping[str, Any], name: str) -> None:
    if _as_name(data.get("name", name)) != name:
        invalid("name", f"is {data['name']!r}, but its path names it {name!r}")


def _as_name(value: Any) -> Any:
    """YAML reads the name of `1.md` as a number."""
    return str(value) if type(value) is int else value
