"""Refusing a session or a turn that cannot be honoured, before anything is touched."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

import orjson

from harness.contract.checks import check_keys, check_value, invalid
from harness.contract.goal import Goal
from harness.scope.planning import MAX_TEXT_CHARACTERS
from harness.sessions.capabilities import SessionCapabilities
from harness.sessions.spec import BACKEND_OPTIONS, TURN_FIELDS, SessionSpec
from harness.sessions.stored import SessionReference

_FEATURE_OF_FIELD = {
    "resume": "resume",
    "fork": "fork",
    "ephemeral": "ephemeral",
    "request_policy": "approvals",
    "on_approval": "approvals",
    "max_tokens": "budget",
    "max_cost_usd": "budget",
}


def check_session(spec: SessionSpec, capabilities: SessionCapabilities, options_field: str | None) -> None:
    for name, feature in _FEATURE_OF_FIELD.items():
        if getattr(spec, name):
            capabilities.require(feature)
    for name in BACKEND_OPTIONS.keys() - {options_field}:
        if getattr(spec, name) is not None:
            invalid(name, f"does not apply to the {spec.backend} backend of {spec.harness}")
    if spec.resume is not None:
        check_reference("resume", spec.resume, spec)
    elif spec.fork:
        invalid("fork", "needs `resume`, the session to copy")
    if isinstance(spec.goal, Goal):
        check_goal(spec.goal)


def check_reference(name: str, reference: SessionReference, spec: SessionSpec) -> None:
    if not reference.session_id:
        invalid(name, "has no session_id: its session never took a turn")
    if reference.harness != spec.harness:
        invalid(name, f"is a session of {reference.harness}, not of {spec.harness}")
    if os.path.realpath(reference.workdir) != os.path.realpath(spec.workdir):
        invalid(name, f"is a session in {os.fspath(reference.workdir)}, not in {os.fspath(spec.workdir)}")


def check_goal(goal: Goal) -> None:
    if not goal.objective.strip():
        invalid("goal.objective", "is empty")


def check_limits(limits: Mapping[str, Any], capabilities: SessionCapabilities) -> None:
    check_keys(limits, TURN_FIELDS, "turn")
    if limits.get("max_tokens") is not None or limits.get("max_cost_usd") is not None:
        capabilities.require("budget")


def check_prompt(prompt: str) -> None:
    check_value("prompt", prompt, str)
    if not prompt.strip():
        invalid("prompt", "is empty")
    if len(prompt) > MAX_TEXT_CHARACTERS:
        invalid("prompt", f"is longer than {MAX_TEXT_CHARACTERS} characters")


def check_json(name: str, params: Mapping[str, Any] | None) -> None:
    check_value(name, params, Mapping[str, Any] | None)
    try:
        orjson.dumps(dict(params or {}))
    except TypeError as error:
        invalid(name, f"is not JSON: {error}")
