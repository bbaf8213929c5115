"""A graph's steps as they were written -> Graph. A fault names its file, and is found before anything runs."""

from __future__ import annotations

import graphlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from harness.agents.definition import Agent
from harness.agents.workflow_files import StepList, as_name
from harness.agents.workflows import PROGRAM_FILE, SCRIPT_FILE
from harness.contract.checks import check_value, invalid, naming, suggestion
from harness.documents.reading import check_command, check_text
from harness.workflows.flows.options import MAIN, checked_options, find_agent
from harness.workflows.flows.placeholders import names_in_command, names_in_prompt

MAX_STEPS = 1000
INPUT = "input"
"""The placeholder for what the workflow was given."""


@dataclass(frozen=True)
class GraphStep:
    """A prompt for an agent. With `command` it is a shell command instead, and `text` is its standard input."""

    name: str
    text: str
    agent: str
    options: Mapping[str, Any]
    command: str | None
    needs: frozenset[str]
    """The steps that must succeed first, and `input` if it is used."""


@dataclass(frozen=True)
class Graph:
    steps: tuple[GraphStep, ...]


def build_graph(written: StepList, agent: Agent) -> Graph:
    entries, place = written.steps, written.place
    if not entries:
        invalid(str(place), f"has no steps, no {PROGRAM_FILE} and no {SCRIPT_FILE}")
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
            steps.append(_step(data, names, agent))
    try:
        graphlib.TopologicalSorter({step.name: sorted(step.needs) for step in steps}).prepare()
    except graphlib.CycleError as cycle:
        invalid(str(place), f"its steps wait for each other: {' needs '.join(reversed(cycle.args[1]))}")
    return Graph(tuple(steps))


def _step(data: Mapping[str, Any], names: Collection[str], agent: Agent) -> GraphStep:
    check_text("prompt", text := data.get("prompt", ""))
    if not isinstance(run := data.get("run", {}), Mapping):
        check_command("run", run)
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
    needs = [as_name(name) for name in (given if isinstance(given, list) else [given])]
    check_value("depends_on", needs, Sequence[str])
    steps = [name for name in names if name != INPUT]
    for name in needs:
        if name not in steps:
            advice = "Write several as [one, two]." if "," in name else suggestion(name, steps)
            invalid("depends_on", f"there is no step {name!r}. {advice}")
    return set(needs)
