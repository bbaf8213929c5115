"""Holding an answer to its `output_schema`, whatever the CLI claims to have checked."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any

import orjson

from harness.adapters._schemas import schema_request
from harness.contract.checks import check_value, invalid

_MAX_PROBLEM_CHARACTERS = 500
_MAX_LINES_TRIED = 100


class InvalidAnswer(Exception):
    """The answer holds no JSON, or JSON that does not fit."""


class AnswerSchema:
    """A JSON Schema, or a pydantic model that has one."""

    def __init__(self, schema: Mapping[str, Any] | type) -> None:
        self._model: Any = schema if isinstance(schema, type) else None
        if isinstance(schema, Mapping):
            self.json_schema: dict[str, Any] = dict(schema)
        elif hasattr(schema, "model_json_schema"):
            self.json_schema = _schema_of(schema)
        else:
            invalid("output_schema", f"expected a JSON Schema or a pydantic model, got {schema.__name__}")
        self._validator = _validator_for(self.json_schema)

    def request(self) -> str:
        """What to add to the prompt of a CLI that has no option for a schema."""
        return schema_request(self.json_schema)

    def read(self, data: Any, text: str | None) -> Any:
        """The checked value: `data` if the CLI returned one, else the JSON in its final `text`."""
        value = _json_in(text or "") if data is None else data
        try:
            encoded = orjson.dumps(value)
        except orjson.JSONEncodeError:  # Past about 250 levels. Nothing could then print or store the result.
            raise InvalidAnswer("the answer is nested too deeply") from None
        if self._model is None:
            return self._check(value)
        try:
            return self._model.model_validate_json(encoded)
        except ValueError as error:
            raise InvalidAnswer(f"the answer does not fit: {error}"[:_MAX_PROBLEM_CHARACTERS]) from None
        except Exception as error:  # The model's own validators may raise anything, and the run is already paid for.
            raise InvalidAnswer(f"the answer could not be checked: {error!r}"[:_MAX_PROBLEM_CHARACTERS]) from None

    def _check(self, value: Any) -> Any:
        from jsonschema.exceptions import best_match
        from referencing.exceptions import Unresolvable

        try:
            error = best_match(self._validator.iter_errors(value))
        except (Unresolvable, RecursionError, re.error) as trouble:
            raise InvalidAnswer(f"the answer could not be checked against output_schema: {trouble}") from None
        if error is not None:
            problem = f"the answer does not fit at {error.json_path}: {error.message}"
            raise InvalidAnswer(problem[:_MAX_PROBLEM_CHARACTERS])
        return value


def _schema_of(model: Any) -> dict[str, Any]:
    try:
        return dict(model.model_json_schema())
    except Exception as error:
        reason = str(error).partition("\n")[0]
        invalid("output_schema", f"{model.__name__} has no JSON Schema: {reason}")


def _validator_for(schema: dict[str, Any]) -> Any:
    import jsonschema
    import referencing

    check_value("output_schema.$schema", schema.get("$schema"), str | None)
    try:
        orjson.dumps(schema)
        dialect = jsonschema.validators.validator_for(schema, default=jsonschema.Draft202012Validator)
        dialect.check_schema(schema)
    except jsonschema.SchemaError as error:
        invalid("output_schema", f"is not a valid JSON Schema at {error.json_path}: {error.message}")
    except (TypeError, RecursionError) as error:
        invalid("output_schema", f"is not JSON, or is nested too deeply: {error}")
    # With an empty registry, a `$ref` to an address is an error instead of a download.
    return dialect(schema, registry=referencing.Registry())


def _json_in(text: str) -> Any:
    for candidate in _candidates(text):
        try:
            return orjson.loads(candidate)
        except orjson.JSONDecodeError:
            continue
    raise InvalidAnswer("the answer holds no JSON")


def _candidates(text: str) -> Iterator[str]:
    """Where models put JSON: alone, in a last code fence, or after some words of their own."""
    yield text
    yield from reversed(re.split(r"(?m)^[ \t]*```\w*[ \t\r]*$", text)[1::2])
    end = max(text.rfind("}"), text.rfind("]")) + 1
    for start, _ in zip(re.finditer(r"(?m)(?:^|: )(?=[{\[])", text), range(_MAX_LINES_TRIED), strict=False):
        yield text[start.end() : end]
