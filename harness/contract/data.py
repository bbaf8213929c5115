"""Converting between our dataclasses and the plain data that JSON and YAML hold."""

from __future__ import annotations

import dataclasses
import os
import typing
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from harness.contract.checks import annotations_of, check_keys, choices_of, invalid, naming

T = TypeVar("T")


def from_data(where: str, cls: type[T], data: object, *, prefix: str | None = None, stored: bool = False) -> T:
    """Build a dataclass, and those nested in it. `where` names it in a refusal, and `prefix` its fields.

    A missing or unknown key is refused, but `stored` data may have keys that a later harness added. A value that is
    already of its class is kept. Types and ranges are left to `check_fields`.
    """
    values, annotations = as_object(where, data), annotations_of(cls)
    if not stored:
        check_keys(values, annotations, where)
    for field in dataclasses.fields(cls):  # type: ignore[arg-type]
        if field.default is field.default_factory and field.name not in values:  # Both are MISSING.
            invalid(where, f"the key {field.name!r} is missing")
    prefix = f"{where}." if prefix is None else prefix
    known = (name for name in values if name in annotations)
    decoded = {name: _decode(prefix + name, annotations[name], values[name], stored) for name in known}
    with naming(prefix, ""):  # A class may check its own fields.
        return cls(**decoded)


def as_object(where: str, data: object) -> dict[str, Any]:
    if not isinstance(data, Mapping):
        invalid(where, f"expected an object, got {'null' if data is None else type(data).__name__}")
    return dict(data)


def _decode(where: str, annotation: Any, value: Any, stored: bool) -> Any:
    if value is None or dataclasses.is_dataclass(value):
        return value
    choices = choices_of(annotation)
    for choice in choices:
        origin, parameters = typing.get_origin(choice), typing.get_args(choice)
        if choice is Path and isinstance(value, str):
            return Path(value)
        if origin is Mapping and isinstance(value, Mapping):
            return {key: _decode(f"{where}.{key}", parameters[1], item, stored) for key, item in value.items()}
        if origin in (Sequence, tuple, list) and isinstance(value, list):
            items = [_decode(f"{where}[{index}]", parameters[0], item, stored) for index, item in enumerate(value)]
            return items if origin is list else tuple(items)
        if dataclasses.is_dataclass(choice) and (isinstance(value, Mapping) or len(choices) == 1):
            return from_data(where, choice, value, stored=stored)  # type: ignore[arg-type]
    return value


def plain_fields(instance: Any, *, without: Collection[str] = ()) -> dict[str, Any]:
    names = (field.name for field in dataclasses.fields(instance))
    return {name: plain(getattr(instance, name)) for name in names if name not in without}


def plain(value: Any) -> Any:
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if dataclasses.is_dataclass(value):
        return plain_fields(value)
    return value.model_dump(mode="json")  # The answer to an `output_schema` that was a pydantic model.
