"""A SessionSpec from the plain data that JSON holds. Its values are checked, like any spec's, when it is used."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from harness.contract.checks import invalid
from harness.runner.spec_data import _as_object, _build, spec_from_data
from harness.sessions.policy import RequestPolicy
from harness.sessions.reference import SessionReference
from harness.sessions.spec import BACKEND_OPTIONS, SessionSpec
from harness.sessions.stored import from_stored

_AS_IN_A_RUN = ("native_options", "prices", "goal")


def session_spec_from_data(data: Mapping[str, Any]) -> SessionSpec:
    """An unknown or missing key is refused by name."""
    values = _as_object("spec", data)
    if "on_approval" in values:
        invalid("on_approval", "can only be given from Python, not as data")
    if shared := {name: values[name] for name in _AS_IN_A_RUN if name in values}:
        run = spec_from_data({"harness": values.get("harness"), "prompt": "", "workdir": "", **shared})
        values |= {name: getattr(run, name) for name in shared}
    for name, cls in BACKEND_OPTIONS.items():
        if values.get(name) is not None:
            values[name] = _build(name, cls, values[name])
    for name, cls in {"resume": SessionReference, "request_policy": RequestPolicy}.items():
        if values.get(name) is not None:
            values[name] = from_stored(name, cls, values[name])
    return _build("spec", SessionSpec, values)
