"""What session to open, and how."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

from harness.contract.data import from_data
from harness.contract.goal import Goal
from harness.contract.spec import (
    AgentOptions,
    RunSpec,
    StrPath,
)
from harness.scope.planning import resolve_spec
from harness.scope.spec_data import decode_options
from harness.sessions.options import (
    AmpSdkOptions,
    ClaudeSessionOptions,
    CodexSessionOptions,
    OmpSdkOptions,
    OpenCodeOptions,
)
from harness.sessions.stored import ApprovalCallback, RequestPolicy, SessionReference, from_stored


@dataclass(frozen=True)
class SessionSpec(AgentOptions):
    """A live session with a coding agent.

    `AgentOptions` has the rest of its fields. Of those, `TURN_FIELDS` hold for each turn, unless it is given its own.
    """

    harness: str
    """Which CLI to run: one of `list_adapters()`."""
    backend: str
    """The protocol to speak to it, such as "rpc", "acp" or "cli". There is never a fallback to another."""
    workdir: StrPath
    """The folder that the agent works in. It must exist."""
    _: KW_ONLY

    resume: SessionReference | None = None
    """The `reference` of an earlier session in the same workdir, to continue it."""
    fork: bool = False
    """Work on a copy of `resume`, and leave that as it is."""
    ephemeral: bool = False
    """Have the CLI store no history."""

    request_policy: RequestPolicy | None = None
    """Which of the agent's requests to approve without asking."""
    on_approval: ApprovalCallback | None = None
    """Answers the other requests. If it raises, the turn is interrupted, and fails as `callback`."""
    approval_timeout_seconds: float | None = None
    """How long a request stays open. With None, until the reader of the turn's events has moved past it."""

    request_timeout_seconds: float = 60
    """How long the CLI may take over its handshake, an interrupt, or any other request but a turn."""
    max_buffered_events: int = 10_000
    """A turn fails once this many of its Events wait unread, unless only its result is awaited."""

    claude: ClaudeSessionOptions | None = None
    codex: CodexSessionOptions | None = None
    opencode: OpenCodeOptions | None = None
    omp_sdk: OmpSdkOptions | None = None
    amp_sdk: AmpSdkOptions | None = None


BACKEND_OPTIONS: Mapping[str, type] = {
    "claude": ClaudeSessionOptions,
    "codex": CodexSessionOptions,
    "opencode": OpenCodeOptions,
    "omp_sdk": OmpSdkOptions,
    "amp_sdk": AmpSdkOptions,
}
TURN_FIELDS = ("timeout_seconds", "max_cost_usd", "max_tokens", "output_schema")
_LAUNCH_FIELDS = {"harness", "workdir", *AgentOptions.__dataclass_fields__} - {"goal", *TURN_FIELDS}


def as_run_spec(spec: SessionSpec) -> RunSpec:
    """What the session's CLI is launched from: the shared fields, with no prompt and no limits of a turn."""
    shared = {name: getattr(spec, name) for name in _LAUNCH_FIELDS}
    return RunSpec(**shared, prompt="", timeout_seconds=None, resume=spec.resume.session_id if spec.resume else None)


def resolve_session_spec(spec: SessionSpec) -> SessionSpec:
    """`spec` with its agent's defaults and limits in place, and a goal that is a Goal or None."""
    run = resolve_spec(replace(as_run_spec(spec), goal=spec.goal))
    goal = (Goal(run.goal) if run.goal.strip() else None) if isinstance(run.goal, str) else run.goal
    return replace(spec, **{name: getattr(run, name) for name in _LAUNCH_FIELDS}, goal=goal)


def session_spec_from_data(data: Mapping[str, Any]) -> SessionSpec:
    """An unknown or missing key is refused by name."""
    values = decode_options(data, python_only=["on_approval"])
    for name, cls in {"resume": SessionReference, "request_policy": RequestPolicy}.items():
        if values.get(name) is not None:
            values[name] = from_stored(name, cls, values[name])
    return from_data("spec", SessionSpec, values, prefix="")
