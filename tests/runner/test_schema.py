from collections.abc import Callable
from typing import Annotated

import pydantic
import pytest

from harness import HarnessError, run
from tests.support.agents import START, result, say

SCHEMA = {"type": "object", "properties": {"count": {"type": "integer"}}, "required": ["count"]}


class Tally(pydantic.BaseModel):
    count: int


def answer(stub, text, schema=SCHEMA, **fields):
    return run(stub.spec(START, say(result(text, **fields)), output_schema=schema))


@pytest.mark.parametrize(
    "text",
    [
        '{"count": 3}',
        'Like {this}:\n```json\n{"count": 1}\n```\nOr rather:\n```json\r\n{"count": 3}\r\n```\nDone.',
        'Here it is: {"count": 3}.',
        'I counted.\n{\n"count": 3\n}\n',
    ],
)
def test_json_is_found_in_the_answer(text, stub):
    assert answer(stub, text).data == {"count": 3}


@pytest.mark.parametrize(
    ("text", "fields", "words"),
    [
        ("Three.", {}, "no JSON"),
        ('{"count": "3"}', {}, "$.count"),
        ("", {"structured_output": {"total": 3}}, "'count' is a required property"),
    ],
)
def test_mismatch_is_invalid_output(text, fields, words, stub):
    outcome = answer(stub, text, **fields)

    assert (outcome.failure.kind, outcome.data, outcome.text) == ("invalid-output", None, text)
    assert words in outcome.failure.message


def test_pydantic_model(stub):
    outcome = answer(stub, "", Tally, structured_output={"count": 3})

    assert (outcome.data, outcome.to_dict()["data"]) == (Tally(count=3), {"count": 3})
    assert answer(stub, '{"count": "many"}', Tally).failure.kind == "invalid-output"


def test_reference_to_another_file_is_never_followed(stub, tmp_path):
    (tmp_path / "other.json").write_text("{}")
    outcome = answer(stub, "{}", {"type": "object", "$ref": (tmp_path / "other.json").as_uri()})

    assert outcome.failure.kind == "invalid-output"


def test_schema_is_asked_for_where_there_is_no_flag(stub):
    outcome = run(stub.spec("cat >&2", harness="gemini", output_schema=SCHEMA))

    assert outcome.stderr.startswith("Go.") and '"required":["count"]' in outcome.stderr


class WithFunction(pydantic.BaseModel):
    action: Callable


class WithLookup(pydantic.BaseModel):
    colour: Annotated[str, pydantic.AfterValidator(lambda name: {"red": "#f00"}[name])]


@pytest.mark.parametrize("schema", [WithFunction, pydantic.BaseModel, {"$schema": 7}])
def test_what_is_no_schema_is_refused_by_name(stub, schema):
    with pytest.raises(HarnessError, match=r"^output_schema"):
        run(stub.spec(output_schema=schema))


@pytest.mark.parametrize(
    "schema", [WithLookup, {"$schema": "http://json-schema.org/draft-04/schema#", "patternProperties": {"(": {}}}]
)
def test_check_that_breaks_does_not_cost_the_result(stub, schema):
    ended = run(stub.spec(say(result('{"colour": "blue"}')), output_schema=schema))

    assert (ended.failure.kind, ended.text, ended.cost_usd) == ("invalid-output", '{"colour": "blue"}', 0.25)


def test_answer_too_deep_to_print_is_invalid_output(stub):
    ended = answer(stub, "[" * 1000 + "]" * 1000, schema={})

    assert ended.to_dict()["failure"]["message"] == "the answer is nested too deeply"
