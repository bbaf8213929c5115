"""The ways of running an agent, and the one table of which option works in which.

An option works in a mode unless a rule here says otherwise. What a particular CLI can do is another matter, which its
adapter declares.
"""

from __future__ import annotations

from dataclasses import fields
from typing import Literal, NamedTuple

from harness.contract.errors import ErrorCode, HarnessError
from harness.contract.spec import AgentOptions

Mode = Literal["run", "session", "terminal", "external", "external-terminal", "batch", "workflow", "skill"]

EXTERNAL: tuple[Mode, ...] = ("external", "external-terminal")
"""A host starts the command, so harness never sees its process."""
INTERACTIVE: tuple[Mode, ...] = ("terminal", "external-terminal")
"""The CLI draws its own interface, so there is no output to parse."""


class Rule(NamedTuple):
    effect: Literal["refuse", "warn"]
    """`warn` is only for what a release has accepted, since a program that sets it must keep working."""
    modes: tuple[Mode, ...]
    options: tuple[str, ...]
    reason: str
    code: ErrorCode = "unsupported-capability"


_CAPS = ("max_cost_usd", "max_tokens")
_LIMITS = ("timeout_seconds", "inactivity_timeout_seconds", "grace_seconds", "max_memory_bytes", "max_processes")
_LISTENERS = ("on_output", "on_event")

RULES = (
    Rule("refuse", INTERACTIVE, ("stdin", "output_schema", *_CAPS), "the CLI takes it only in a headless run"),
    Rule("refuse", ("terminal",), ("inactivity_timeout_seconds", *_LISTENERS), "only a headless run's output is read"),
    Rule("warn", ("terminal",), ("max_output_bytes",), "a terminal's output is not kept"),
    Rule("refuse", EXTERNAL, ("rehearse",), "the scripted model would not outlive this call. Use `rehearse()`."),
    Rule(
        "warn",
        EXTERNAL,
        (*_CAPS, *_LIMITS, *_LISTENERS, "max_output_bytes", "cancel", "record"),
        "the host runs this command, not harness",
    ),
    Rule(
        "refuse",
        ("batch",),
        ("record", "resume"),
        "cannot be set for a run, since each attempt has its own",
        "invalid-options",
    ),
    Rule("warn", ("skill",), ("output_schema",), "each of a skill's tasks has its own schema"),
)


def rule_for(option: str, mode: Mode) -> Rule | None:
    """None if the option works. Where two rules apply, the first one counts."""
    return next((rule for rule in RULES if mode in rule.modes and option in rule.options), None)


def check_mode(options: AgentOptions, mode: Mode) -> list[str]:
    """Refuse the options that `mode` cannot honour, and return a warning for each that it must ignore."""
    warnings = []
    for field in fields(options) if any(mode in rule.modes for rule in RULES) else ():
        value = getattr(options, field.name)
        is_set = value is not None and value is not False and value != field.default
        if is_set and (rule := rule_for(field.name, mode)):
            if rule.effect == "refuse":
                raise HarnessError(rule.code, f"{field.name}: {rule.reason}")
            warnings.append(f"{field.name} is ignored: {rule.reason}")
    return warnings
