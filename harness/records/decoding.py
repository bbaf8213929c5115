"""From the JSON of a result or an event back to its type. Keys that a later harness may add are passed over."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import fields
from typing import Any, TypeVar

from harness.contract.events import FIELDS_OF_KIND, Event
from harness.contract.failure import Failure
from harness.contract.result import RunResult
from harness.contract.usage import Spend, Usage

T = TypeVar("T")


def result_from_data(data: Mapping[str, Any]) -> RunResult:
    usage = data.get("usage") or {}
    by_model = {model: _build(Spend, spend) for model, spend in usage.get("by_model", {}).items()}
    failure = data.get("failure") and _build(Failure, data["failure"])
    return _build(RunResult, data, failure=failure, usage=_build(Usage, usage, by_model=by_model))


def event_from_data(data: Mapping[str, Any]) -> Event:
    kind = data["kind"] if data.get("kind") in FIELDS_OF_KIND else "other"
    spend = data.get("spend") and _build(Spend, data["spend"])
    failure = data.get("failure") and _build(Failure, data["failure"])
    return _build(Event, data, kind=kind, spend=spend, failure=failure)


def _build(cls: type[T], data: Mapping[str, Any], **decoded: Any) -> T:
    known = {field.name: data[field.name] for field in fields(cls) if field.name in data}  # type: ignore[arg-type]
    return cls(**known | decoded)
