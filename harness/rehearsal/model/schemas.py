"""Values that fit the JSON Schemas that clients send, in Gemini's dialect too."""

from __future__ import annotations

from typing import Any

from harness.rehearsal.model.exchange import Json


def with_nulls(value: Any, schema: Any) -> Any:
    """Add null for each required, nullable property left out: strict schemas spell "optional" that way."""
    if not isinstance(schema, dict):
        return value
    for alternative in _alternatives(schema):
        if isinstance(value, list | tuple) and "items" in alternative:
            return [with_nulls(item, alternative["items"]) for item in value]
        if isinstance(value, dict) and (properties := alternative.get("properties")):
            required = alternative.get("required") or ()
            nulls = {name: None for name in required if _is_nullable(properties.get(name))}
            return nulls | {name: with_nulls(item, properties.get(name)) for name, item in value.items()}
    return value


def example(schema: Any, text: str) -> Any:
    """A small value of the schema's shape, with `text` for its strings. References are not followed."""
    if not isinstance(schema, dict):
        return text
    schema = _alternatives(schema)[0]
    if "const" in schema:
        return schema["const"]
    if schema.get("enum"):
        return schema["enum"][0]
    examples = {"string": text, "boolean": False, "null": None}
    match _types(schema):
        case [kind, *_] if kind in examples:
            return examples[kind]
        case ["integer" | "number", *_]:
            return schema.get("minimum", min(1, schema.get("maximum", 1)))
        case ["array", *_]:
            return [example(schema.get("items"), text) for _ in range(int(schema.get("minItems", 0)))]
        case _:
            return {name: example(part, text) for name, part in schema.get("properties", {}).items()}


def _is_nullable(schema: Any) -> bool:
    return isinstance(schema, dict) and any(
        alternative.get("nullable") or "null" in _types(alternative) for alternative in _alternatives(schema)
    )


def _alternatives(schema: Json) -> list[Json]:
    return schema.get("anyOf") or schema.get("oneOf") or [schema]


def _types(schema: Json) -> list[str]:
    types = schema.get("type", [])
    return [name.lower() for name in ([types] if isinstance(types, str) else types)]
