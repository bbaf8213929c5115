"""Output schemas for CLIs whose own option takes only some."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import orjson

from harness.adapters._draft import Draft

_PLAIN_KEYWORDS = {"type", "title", "description", "enum", "const", "required", "additionalProperties", "$ref"}
_BOUNDS = {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minItems", "maxItems"}
_OTHER_DRAFT_7_KEYWORDS = {"default", "examples", "format", "pattern", "minLength", "maxLength", "uniqueItems"}


class _NotStrict(Exception):
    """The schema says something that strict mode cannot."""


def ask_for_schema(draft: Draft) -> None:
    """Ask for the draft's schema in the prompt. The answer is checked all the same."""
    draft.prompt += schema_request(draft.schema)


def schema_request(schema: Mapping[str, Any] | None) -> str:
    return (
        "\n\nYour final message must be one JSON value and nothing else. It must fit this JSON Schema:\n"
        + orjson.dumps(schema).decode()
    )


def is_plain_draft_7(schema: object) -> bool:
    """Whether a schema keeps to common keywords, which a strict validator of draft 7 reads as later drafts do."""
    if not isinstance(schema, Mapping):
        return isinstance(schema, bool)
    return all(_is_plain_value(keyword, value) for keyword, value in schema.items())


def _is_plain_value(keyword: str, value: Any) -> bool:
    if keyword in ("properties", "$defs", "definitions"):
        return isinstance(value, Mapping) and all(map(is_plain_draft_7, value.values()))
    if keyword in ("anyOf", "oneOf", "allOf"):
        return all(map(is_plain_draft_7, value))
    if keyword in ("items", "additionalProperties"):
        return is_plain_draft_7(value)
    return keyword in _PLAIN_KEYWORDS | _BOUNDS | _OTHER_DRAFT_7_KEYWORDS


def strict_schema(schema: Mapping[str, Any]) -> dict[str, Any] | None:
    """`schema` as OpenAI's strict mode wants it, with every object closed. None if that mode would reject it."""
    try:
        return _strict(schema) if schema.get("type") == "object" else None
    except _NotStrict:
        return None


def _strict(schema: object) -> dict[str, Any]:
    if not isinstance(schema, Mapping) or not schema.keys() & {"type", "anyOf", "$ref"}:
        raise _NotStrict
    strict = {keyword: _strict_value(keyword, value) for keyword, value in schema.items()}
    types = strict.get("type", ())
    if ("$ref" in strict and len(strict) > 1) or ("array" in types and "items" not in strict):
        raise _NotStrict
    if "object" in types:
        fields = strict.get("properties")
        is_open = strict.setdefault("additionalProperties", False) is not False
        if not fields or is_open or fields.keys() != set(strict.get("required", ())):
            raise _NotStrict
    return strict


def _strict_value(keyword: str, value: Any) -> Any:
    if keyword in ("properties", "$defs"):
        return {name: _strict(member) for name, member in value.items()}
    if keyword == "anyOf":
        return [_strict(member) for member in value]
    if keyword == "items":
        return _strict(value)
    if keyword in _PLAIN_KEYWORDS or keyword in _BOUNDS:
        return value
    raise _NotStrict
