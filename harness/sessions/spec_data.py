"""A SessionSpec from the plain data that JSON holds. Its values are checked, like any spec's, when it is used."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from harness.contract.data import from_data
from harness.scope.spec_data import decode_options
from harness.sessions.policy import RequestPolicy
from harness.sessions.reference import SessionReference
from harness.sessions.spec import SessionSpec
from harness.sessions.stored import from_stored


def session_spec_from_data(data: Mapping[str, Any]) -> SessionSpec:
    """An unknown or missing key is refused by name."""
    values = decode_options(data, python_only=["on_approval"])
    for name, cls in {"resume": SessionReference, "request_policy": RequestPolicy}.items():
        if values.get(name) is not None:
            values[name] = from_stored(name, cls, values[name])
    return from_data("spec", SessionSpec, values, prefix="")
