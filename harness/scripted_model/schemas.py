"""Values that fit the JSON Schemas that clients send, in Gemini's dialect too."""

from __future__ import annotations

from typing import Any

from harness.model_apis import Json


def with_nulls(arguments: Json, schema: Json | None) -> Any:
    """Add null for each required, nullable property left out: strict schemas spell "optional" that way."""
    return _with_nulls(arguments, schema, root=schema)


def example(schema: Json, text: str) -> Any:
    """A small value of the schema's shape, with `text` for its strings. Patterns and formats are ignored."""
    return _example(schema, text, root=schema)


def _with_nulls(value: Any, schema: Any, root: Any) -> Any:
    for form in _forms(schema, root):
        if isinstance(value, list | tuple) and "items" in form:
            return [_with_nulls(item, form["items"], root) for item in value]
        if isinstance(value, dict) and (properties := form.get("properties")):
            required = form.get("required") or ()
            nulls = {name: None for name in required if _is_nullable(properties.get(name), root)}
            return nulls | {name: _with_nulls(item, properties.get(name), root) for name, item in value.items()}
    return value


def _example(schema: Any, text: str, root: Json) -> Any:
    if _is_nullable(schema, root):  # Which is also where a recursive schema ends.
        return None
    form = _forms(schema, root)[0]
    if "const" in form:
        return form["const"]
    if "enum" in form:
        return form["enum"][0]
    match _types(form):
        case ["string", *_]:
            return text[: int(form.get("maxLength", len(text)))].ljust(int(form.get("minLength", 0)), ".")
        case ["boolean", *_]:
            return False
        case ["integer" | "number", *_]:
            return form.get("minimum", min(1, form.get("maximum", 1)))
        case ["array", *_]:
            return [_example(form.get("items"), text, root) for _ in range(int(form.get("minItems", 0)))]
    properties: Json = form.get("properties", {})
    return {name: _example(properties.get(name), text, root) for name in form.get("required", properties)}


def _is_nullable(schema: Any, root: Any) -> bool:
    return any(form.get("nullable") or "null" in _types(form) for form in _forms(schema, root))


def _forms(schema: Any, root: Any) -> list[Json]:
    """The alternatives that a schema allows, with references into `root` followed."""
    match schema:
        case {"$ref": str(reference)}:
            target = root
            for key in reference.split("/")[1:]:
                target = target.get(key) if isinstance(target, dict) else None
            return _forms(target, root)
        case {"anyOf": [_, *_] as alternatives} | {"oneOf": [_, *_] as alternatives}:
            return [form for alternative in alternatives for form in _forms(alternative, root)]
        case dict():
            return [schema]
    return [{}]


def _types(form: Json) -> list[str]:
    types = form.get("type", [])
    return [name.lower() for name in ([types] if isinstance(types, str) else types)]
