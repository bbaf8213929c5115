"""One step's RunSpec: the workflow's own, with that step's agent, prompt and options."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any

from harness.agents.definition import Agent
from harness.agents.folders import decode_settings
from harness.contract.checks import check_keys, check_value, invalid, suggestion
from harness.contract.spec import RunSpec

MAIN = "main"
_NAMES_OF_MAIN = (MAIN, "root", "")

# None of these gives a step more authority than the workflow was started with.
_SPEC_OPTIONS = (
    *("harness", "model", "effort", "instructions", "instructions_via", "output_schema"),
    *("timeout_seconds", "inactivity_timeout_seconds", "max_cost_usd", "max_tokens"),
)
_AGENT_OPTIONS = ("goal", "permissions", "tools")
# Yoke's `channel` picks one of a provider's interfaces. A step is always a headless run.
_OPTIONS = (*_SPEC_OPTIONS, *_AGENT_OPTIONS, "inherit_goal", "channel")
FOR_ONE_CLI = ("model", "effort", "native_options", "extra_args", "executable", "config_home", "config_file")
_FIELDS = {field.name: field for field in fields(RunSpec)}


def checked_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Those that have a value."""
    check_value("options", options, Mapping[str, Any])
    given = {name: value for name, value in options.items() if value is not None}
    check_keys(given, _OPTIONS, "options")
    for name in given.keys() & _SPEC_OPTIONS:
        check_value(name, given[name], _FIELDS[name].type)
    check_value("inherit_goal", given.get("inherit_goal", True), bool)
    _agent_parts(given)
    return given


def find_agent(main: Agent, name: str) -> Agent:
    check_value("agent", name, str)
    if name in _NAMES_OF_MAIN:
        return main
    if name not in main.subagents:
        invalid("agent", f"there is no {name!r}. {suggestion(name, [MAIN, *main.subagents])}")
    return main.subagents[name]


def step_spec(base: RunSpec, main: Agent, agent_name: str, prompt: str, options: Mapping[str, Any]) -> RunSpec:
    agent = replace(find_agent(main, agent_name), **_agent_parts(options))
    if options.get("harness", base.harness) == base.harness:
        agent = replace(agent, model=agent.model or main.model, effort=agent.effort or main.effort)
    else:
        defaults: dict[str, Any] = {name: _FIELDS[name].default for name in FOR_ONE_CLI}
        base = replace(base, **defaults)
        if agent_name in _NAMES_OF_MAIN:
            agent = replace(agent, model=None, effort=None)
    if "goal" in options:
        base = replace(base, goal=None)
    elif not options.get("inherit_goal", True):
        agent = replace(agent, goal=None)
    own = {name: options[name] for name in options.keys() & _SPEC_OPTIONS}
    if base.instructions and "instructions" in own:
        own["instructions"] = f"{base.instructions}\n\n{own['instructions']}"
    return replace(base, agent=agent, prompt=prompt, **own)


def _agent_parts(options: Mapping[str, Any]) -> dict[str, Any]:
    return decode_settings({name: options[name] for name in options.keys() & _AGENT_OPTIONS})
