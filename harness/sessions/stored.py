"""The versioned JSON in which a caller keeps a reference or a policy."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypeVar

from harness.contract.checks import check_fields, check_value, check_version
from harness.contract.data import from_data, plain_fields

FORMAT_VERSION = 1

T = TypeVar("T")


def to_stored(instance: object) -> dict[str, Any]:
    return {"version": FORMAT_VERSION, **plain_fields(instance)}


def from_stored(name: str, cls: type[T], data: Mapping[str, Any]) -> T:
    """Data that was written by hand may leave its version out."""
    check_value(name, data, Mapping[str, Any])
    values = dict(data)
    check_version(name, values.pop("version", FORMAT_VERSION), FORMAT_VERSION)
    instance = from_data(name, cls, values)
    check_fields(instance, f"{name}.")
    return instance
