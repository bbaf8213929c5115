"""A RunSpec as the plain data that JSON and YAML hold. Its values are checked, like any spec's, when it is used."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import MISSING, fields
from typing import Any, TypeVar

from harness.adapters._registry import get_adapter
from harness.contract.agent import AgentDefinition
from harness.contract.checks import check_keys, invalid
from harness.contract.goal import Goal
from harness.contract.plain import plain, plain_fields
from harness.contract.spec import NativeOptions, RunSpec
from harness.contract.usage import Price

T = TypeVar("T")

_PYTHON_ONLY = ("cancel", "on_output", "on_event")
DATA_FIELDS = tuple(field.name for field in fields(RunSpec) if field.name not in _PYTHON_ONLY)


def spec_from_data(data: Mapping[str, Any]) -> RunSpec:
    """The spec that `data` describes. An unknown or missing key is refused by name."""
    values = _as_object("spec", data)
    for name in _PYTHON_ONLY:
        if name in values:
            invalid(name, "can only be given from Python, not as data")
    check_keys(values, DATA_FIELDS, "spec")
    _check_required("spec", RunSpec, values)
    if values.get("native_options") is not None:
        values["native_options"] = _native_options(values["harness"], values["native_options"])
    if isinstance(values.get("goal"), Mapping):
        values["goal"] = _build("goal", Goal, values["goal"])
    if values.get("prices") is not None:
        prices = _as_object("prices", values["prices"])
        values["prices"] = {model: _build(f"prices.{model}", Price, price) for model, price in prices.items()}
    return _build("spec", RunSpec, values)


def spec_to_data(spec: RunSpec) -> dict[str, Any]:
    """What `spec_from_data` reads. Callbacks are left out, and so is `env`, which may hold secrets.

    An agent is given by its folder, so one that has none is left out too.
    """
    data = plain_fields(spec, without={*_PYTHON_ONLY, "env", "output_schema", "agent"})
    data["agent"] = plain(spec.agent.folder if isinstance(spec.agent, AgentDefinition) else spec.agent)
    if spec.native_options is not None:
        data["native_options"] = {"kind": spec.native_options.kind, **data["native_options"]}
    schema: Any = spec.output_schema
    return data | {"output_schema": schema.model_json_schema() if isinstance(schema, type) else plain(schema)}  # type: ignore[attr-defined]


def options_class(harness: str) -> type[NativeOptions]:
    """The class of a harness's native options. Refused if it has none."""
    return get_adapter(harness).options or invalid("native_options", f"{harness} takes none")


def _native_options(harness: str, data: object) -> NativeOptions:
    values, options = _as_object("native_options", data), options_class(harness)
    if (kind := values.pop("kind", options.kind)) != options.kind:
        invalid("native_options.kind", f"is {kind!r}, but the harness is {harness!r}")
    return _build("native_options", options, values)


def _build(where: str, cls: type[T], data: object) -> T:
    values = _as_object(where, data)
    check_keys(values, [field.name for field in fields(cls)], where)  # type: ignore[arg-type]
    _check_required(where, cls, values)
    return cls(**{name: tuple(value) if isinstance(value, list) else value for name, value in values.items()})


def _check_required(where: str, cls: Any, values: Mapping[str, Any]) -> None:
    for field in fields(cls):
        if field.default is MISSING and field.default_factory is MISSING and field.name not in values:
            invalid(where, f"the key {field.name!r} is missing")


def _as_object(where: str, data: object) -> dict[str, Any]:
    if not isinstance(data, Mapping):
        invalid(where, f"expected an object, got {'null' if data is None else type(data).__name__}")
    return dict(data)
