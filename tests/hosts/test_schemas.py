import json
from dataclasses import replace
from typing import get_args

import pytest
from jsonschema import Draft202012Validator

from harness import Event, Failure, Price, Spend, build_command, get_capabilities, list_adapters, run_subprocess
from harness.adapters.codex import CodexOptions
from harness.contract.events import EventKind
from harness.hosts.schemas import TYPES, json_schema
from harness.scope.spec_data import DATA_FIELDS, spec_to_data
from tests.support.agents import FINISH, START, message, say
from tests.support.cli import agent_flags, harness


def problems(name, data):
    return [error.message for error in Draft202012Validator(json_schema(name)).iter_errors(data)]


def test_the_command_prints_valid_schemas():
    printed = harness("schema").json

    assert printed == {name: json_schema(name) for name in TYPES}
    for schema in printed.values():
        Draft202012Validator.check_schema(schema)
    assert "Did you mean 'Event'?" in harness("schema", "Events", "--json").refusal


@pytest.mark.parametrize("ending", [FINISH, "exit 3"])
def test_a_runs_output_fits(stub, ending):
    flags = agent_flags(stub, START, say(message("Hi.", tokens_in=5)), "echo noise", ending)

    *events, result = harness("run", "Go.", "--events", *flags).lines

    assert problems("RunResult", result) == []
    assert len(events) > 3 and [problem for event in events for problem in problems("Event", event)] == []
    assert problems("RunResult", result | {"extra": 1}) and problems("RunResult", result | {"tokens_in": "5"})
    assert set(json_schema("RunResult")["required"]) == set(result)


@pytest.mark.parametrize("kind", get_args(EventKind))
def test_every_kind_of_event_fits_only_its_own_shape(kind):
    event = Event(kind, raw={"a": 1}, text="x", input={}, spend=Spend(1), failure=Failure("agent", "x")).to_dict()

    assert problems("Event", event) == []
    assert problems("Event", event | {"kind": "usage" if kind == "text" else "text"}) or kind == "reasoning"


def test_commands_outcomes_and_capabilities_fit(stub, workdir):
    command = build_command(stub.spec(instructions="x", instructions_via="file"))

    assert problems("Command", command.to_dict()) == []
    assert problems("SubprocOutcome", run_subprocess(["true"], cwd=workdir).to_dict()) == []
    for name in list_adapters():
        assert problems("Capabilities", get_capabilities(name).to_dict()) == []


def test_a_spec_needs_three_fields_and_takes_all_that_are_data(stub):
    options = {"native_options": CodexOptions("read-only"), "prices": {"m": Price(1, 2)}, "output_schema": {"a": 1}}
    data = json.loads(json.dumps(spec_to_data(replace(stub.spec(), harness="codex", **options))))
    schema = json_schema("RunSpec")

    assert (schema["required"], tuple(schema["properties"])) == (["harness", "prompt", "workdir"], DATA_FIELDS)
    assert problems("RunSpec", data) == []
    assert problems("RunSpec", data | {"native_options": {"kind": "codex", "sandbox": "none"}})
