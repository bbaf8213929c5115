"""The keys that programs written for harness-cli read from a result's `raw`, where the CLI's closing record lacks them.

harness-cli asks some CLIs for one JSON object where harness reads a stream, and makes a record of its own for others.
Each key here repeats something that the result already has.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import orjson

from harness.contract.result import RunResult
from harness.parsers._fields import JsonObject, get_dict


def with_harness_cli_keys(result: RunResult) -> RunResult:
    """The CLI's own keys keep their values. A run that never got under way still has no `raw`."""
    keys_of = _KEYS.get(result.harness)
    if keys_of is None or not (result.raw or result.session_id or result.text):
        return result
    return replace(result, raw=_merged(keys_of(result), result.raw or {}))


def _merged(added: Mapping[str, Any], own: Mapping[str, Any]) -> JsonObject:
    both = (key for key in added if isinstance(added[key], dict) and isinstance(own.get(key), dict))
    return {**added, **own, **{key: _merged(added[key], own[key]) for key in both}}


def _gemini(result: RunResult) -> JsonObject:
    def tokens(stats: JsonObject) -> JsonObject:
        names = {"prompt": "input_tokens", "candidates": "output_tokens", "total": "total_tokens"}
        return {name: stats.get(names.get(name, name)) for name in ("input", "cached", *names)}

    by_model = get_dict(result.raw, "stats", "models")
    models = {model: {"tokens": tokens(get_dict(stats))} for model, stats in by_model.items()}
    return {"session_id": result.session_id, "response": result.text or "", "stats": {"models": models}}


def _continue(result: RunResult) -> JsonObject:
    """An answer that is a JSON object stands for itself."""
    with suppress(orjson.JSONDecodeError):
        if isinstance(answer := orjson.loads(result.text or ""), dict):
            return answer
    return {"response": result.text or "", "status": _status(result)}


def _droid(result: RunResult) -> JsonObject:
    own = result.raw or {}
    return {
        "subtype": _status(result),
        "is_error": not result.ok,
        "result": result.text or "",
        "session_id": result.session_id,
        "num_turns": own.get("numTurns"),
        "duration_ms": own.get("durationMs"),
    }


def _stored_session(result: RunResult) -> JsonObject:
    is_reported = result.cost_source == "reported"
    return {"sessionID": result.session_id, "costSource": "reported" if is_reported else "unavailable"}


def _trajectory(result: RunResult) -> JsonObject:
    return {"info": {"model_stats": {"instance_cost": result.cost_usd}, **(result.raw or {})}}


def _status(result: RunResult) -> str:
    return "success" if result.ok else "error"


_KEYS: Mapping[str, Callable[[RunResult], JsonObject]] = {
    "continue-cli": _continue,
    "crush": _stored_session,
    "factory-droid": _droid,
    "gemini": _gemini,
    "hermes": lambda result: {"session_id": result.session_id},
    "kilo": _stored_session,
    "mini-swe-agent": _trajectory,
    "opencode": _stored_session,
    "swe-agent": _trajectory,
}
