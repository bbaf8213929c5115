"""What session to open, and how."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from typing import Any, Literal

from harness.contract.agent import AgentDefinition
from harness.contract.goal import Goal
from harness.contract.spec import (
    DEFAULT_GRACE_SECONDS,
    DEFAULT_TIMEOUT_SECONDS,
    NativeOptions,
    PermissionPolicy,
    RunSpec,
    StrPath,
)
from harness.contract.usage import Price
from harness.runner.plan import settle_spec
from harness.sessions.options import (
    AmpSdkOptions,
    ClaudeSessionOptions,
    CodexSessionOptions,
    OmpSdkOptions,
    OpenCodeOptions,
)
from harness.sessions.policy import ApprovalCallback, RequestPolicy
from harness.sessions.reference import SessionReference


@dataclass(frozen=True)
class SessionSpec:
    """A live session with a coding agent. A field that RunSpec has too means the same here."""

    harness: str
    backend: str
    workdir: StrPath
    _: KW_ONLY

    model: str | None = None
    model_no_resolve: bool = False
    effort: str | None = None
    instructions: str | None = None
    instructions_via: Literal["auto", "file"] = "auto"
    agent: AgentDefinition | StrPath | None = None
    goal: Goal | str | None = None

    resume: SessionReference | None = None
    fork: bool = False
    """Work on a copy of `resume`, and leave that as it is."""
    ephemeral: bool = False
    """Store no history."""

    permission_policy: PermissionPolicy = "upstream"
    trust_workdir: bool = False
    trust_agent: bool = False
    request_policy: RequestPolicy | None = None
    on_approval: ApprovalCallback | None = None
    approval_timeout_seconds: float | None = None
    """How long a request stays open. With None, until the reader of the turn's events has moved past it."""

    # These four hold for each turn, unless it is given its own.
    timeout_seconds: float | None = DEFAULT_TIMEOUT_SECONDS
    max_cost_usd: float | None = None
    max_tokens: int | None = None
    output_schema: Mapping[str, Any] | type | None = None

    request_timeout_seconds: float = 60
    """How long the CLI may take over its handshake, an interrupt, or any other request but a turn."""
    max_buffered_events: int = 10_000
    grace_seconds: float = DEFAULT_GRACE_SECONDS
    max_memory_bytes: int | None = None
    max_processes: int | None = None
    prices: Mapping[str, Price] | None = None

    env: Mapping[str, str] | None = field(default=None, repr=False)
    inherit_env: bool = True
    executable: StrPath | None = None
    config_home: StrPath | None = None
    config_file: StrPath | None = None
    native_options: NativeOptions | None = None
    extra_args: Sequence[str] = ()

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
_LAUNCH_FIELDS = {field.name for field in fields(SessionSpec)} & {field.name for field in fields(RunSpec)}
_LAUNCH_FIELDS -= {"backend", "resume", "goal", *TURN_FIELDS}


def as_run_spec(spec: SessionSpec) -> RunSpec:
    """What the session's CLI is launched from: the shared fields, with no prompt and no limits of a turn."""
    shared = {name: getattr(spec, name) for name in _LAUNCH_FIELDS}
    return RunSpec(**shared, prompt="", timeout_seconds=None, resume=spec.resume.session_id if spec.resume else None)


def settle_session(spec: SessionSpec) -> SessionSpec:
    """`spec` with its agent's defaults and limits in place, and a goal that is a Goal or None."""
    run = settle_spec(replace(as_run_spec(spec), goal=spec.goal))
    goal = (Goal(run.goal) if run.goal.strip() else None) if isinstance(run.goal, str) else run.goal
    return replace(spec, **{name: getattr(run, name) for name in _LAUNCH_FIELDS}, goal=goal)
