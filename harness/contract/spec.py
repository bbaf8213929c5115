"""What to run, and how."""

import threading
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from os import PathLike
from typing import Any, ClassVar, Literal

from harness.contract.agent import AgentDefinition
from harness.contract.events import Event
from harness.contract.goal import Goal
from harness.contract.usage import Price

StrPath = str | PathLike[str]
Stream = Literal["stdout", "stderr"]
PermissionPolicy = Literal["upstream", "read-only", "edit", "bypass"]
OutputCallback = Callable[[str, Stream], Awaitable[object] | object]
EventCallback = Callable[[Event], Awaitable[object] | object]

DEFAULT_TIMEOUT_SECONDS = 1800
DEFAULT_GRACE_SECONDS = 3
DEFAULT_MAX_OUTPUT_BYTES = 1 << 20


@dataclass(frozen=True)
class NativeOptions:
    """The base of one CLI's typed options. `kind` is that harness's name."""

    kind: ClassVar[str]


@dataclass(frozen=True)
class RunSpec:
    """One headless run of a coding agent.

    A spec is checked when it is used. An option that the harness cannot honour raises `HarnessError` then,
    before anything is touched; none is ever ignored.
    """

    harness: str
    prompt: str
    workdir: StrPath
    _: KW_ONLY

    model: str | None = None
    model_no_resolve: bool = False
    effort: str | None = None
    instructions: str | None = None
    instructions_via: Literal["auto", "file"] = "auto"
    agent: AgentDefinition | StrPath | None = None
    """An `Agent`, or its folder. This spec's own model, effort and goal outrank the agent's."""
    goal: Goal | str | None = None
    """What to work toward. None inherits the agent's, and "" has none."""
    resume: str | None = None
    output_schema: Mapping[str, Any] | type | None = None

    permission_policy: PermissionPolicy = "upstream"
    trust_workdir: bool = False
    trust_agent: bool = False
    """Let the agent start its MCP servers, and its skills approve tools and run hooks."""
    native_options: NativeOptions | None = None
    extra_args: Sequence[str] = ()

    timeout_seconds: float | None = DEFAULT_TIMEOUT_SECONDS
    inactivity_timeout_seconds: float | None = None
    grace_seconds: float = DEFAULT_GRACE_SECONDS
    max_cost_usd: float | None = None
    max_tokens: int | None = None
    max_memory_bytes: int | None = None
    max_processes: int | None = None
    prices: Mapping[str, Price] | None = None

    env: Mapping[str, str] | None = field(default=None, repr=False)
    inherit_env: bool = True
    executable: StrPath | None = None
    config_home: StrPath | None = None
    config_file: StrPath | None = None
    stdin: str | None = None

    cancel: threading.Event | None = None
    on_output: OutputCallback | None = None
    on_event: EventCallback | None = None
    max_output_bytes: int = DEFAULT_MAX_OUTPUT_BYTES
    record: StrPath | bool | None = None
    """A folder in which to make one for this run's record, or True for the default place."""
    backend: str = "cli"
