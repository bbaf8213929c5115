import json
import threading
from dataclasses import replace
from pathlib import Path

import pydantic
import pytest

from harness import ClaudeCodeOptions, HarnessError, Price, RunSpec, build_command
from harness.scope.spec_data import spec_from_data, spec_to_data

LEAST = {"harness": "claude-code", "prompt": "Go.", "workdir": "."}


def test_data_becomes_the_types_of_the_contract():
    data = LEAST | {
        "native_options": {"effort": "low"},
        "prices": {"mine": {"input": 1, "output": 2.5}},
        "extra_args": ["--x"],
        "timeout_seconds": None,
    }
    assert spec_from_data(data) == RunSpec(
        **LEAST,
        native_options=ClaudeCodeOptions("low"),
        prices={"mine": Price(1, 2.5)},
        extra_args=("--x",),
        timeout_seconds=None,
    )


def test_a_spec_survives_json_less_its_env_and_callbacks():
    spec = RunSpec(
        **LEAST, native_options=ClaudeCodeOptions("max"), prices={"m": Price(1, 2, 3)}, output_schema={"enum": [1]}
    )
    private = replace(spec, workdir=Path(), env={"KEY": "secret"}, on_event=print, cancel=threading.Event())
    text = json.dumps(spec_to_data(private))
    assert "secret" not in text
    assert json.loads(text)["native_options"] == {"kind": "claude-code", "effort": "max"}
    assert spec_from_data(json.loads(text)) == spec


def test_a_pydantic_model_is_written_as_its_schema():
    class Answer(pydantic.BaseModel):
        count: int

    assert spec_to_data(RunSpec(**LEAST, output_schema=Answer))["output_schema"]["required"] == ["count"]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ([], "spec: expected an object, got list"),
        (LEAST | {"modle": "x"}, "spec: unknown key 'modle'. Did you mean 'model'?"),
        (LEAST | {1: "x"}, "spec: unknown key 1."),
        ({"harness": "claude-code", "promt": "x"}, "Did you mean 'prompt'?"),
        ({"prompt": "x", "workdir": ".", "native_options": {}}, "spec: the key 'harness' is missing"),
        (LEAST | {"on_event": "print"}, "on_event: can only be given from Python"),
        (LEAST | {"harness": ["x"], "native_options": {}}, "harness: ['x'] is unknown"),
        (LEAST | {"native_options": "low"}, "native_options: expected an object, got str"),
        (LEAST | {"native_options": {"kind": "codex"}}, "native_options.kind: is 'codex', but the harness is"),
        (LEAST | {"native_options": {"efort": "low"}}, "Did you mean 'effort'?"),
        (LEAST | {"native_options": {"effort": 3}}, "native_options.effort: expected 'low'"),
        (LEAST | {"prices": {"m": 3}}, "prices.m: expected an object"),
        (LEAST | {"prices": {"m": {"input": 1}}}, "prices.m: the key 'output' is missing"),
        (LEAST | {"prices": {"m": {"input": "1", "output": 1}}}, "prices.m.input: expected a number"),
        (LEAST | {"timeout_seconds": "60"}, "timeout_seconds: expected a number"),
    ],
)
def test_bad_data_is_refused_by_name(data, message):
    with pytest.raises(HarnessError) as refusal:
        build_command(spec_from_data(data))
    assert message in refusal.value.message
