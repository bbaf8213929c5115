"""The contract's types as the plain data that JSON holds."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Collection, Mapping
from typing import Any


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
