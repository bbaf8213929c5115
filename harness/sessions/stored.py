"""The versioned JSON in which a caller keeps a reference or a policy."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypeVar

from harness.contract.checks import check_fields, check_value, invalid
from harness.contract.plain import plain_fields
from harness.runner.spec_data import _build

FORMAT_VERSION = 1

T = TypeVar("T")


def to_stored(instance: object) -> dict[str, Any]:
    return {"version": FORMAT_VERSION, **plain_fields(instance)}


def from_stored(name: str, cls: type[T], data: Mapping[str, Any]) -> T:
    """Data that was written by hand may leave its version out."""
    check_value(name, data, Mapping[str, Any])
    values = dict(data)
    if (version := values.pop("version", FORMAT_VERSION)) != FORMAT_VERSION:
        invalid(name, f"has format version {version!r}, and this harness reads only {FORMAT_VERSION}")
    instance = _build(name, cls, values)
    check_fields(instance, f"{name}.")
    return instance
