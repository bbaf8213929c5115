"""How a CLI is started as a server, for a live session. `harness/sessions/backends/` speaks to it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from harness.adapters._draft import Draft
from harness.contract.spec import PermissionPolicy

Heeded = Literal["flags", "configuration", "files", "variables"]


# Every run imports these classes, and each generated method takes time to compile.
@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Server:
    """A server mode of a CLI. The planner reads it beside the adapter, which is never changed."""

    args: tuple[str, ...] = ()
    """The start of its argv, in place of `headless_args`."""
    runtime: str | None = None
    """The program to run in place of the CLI, where the server is a script around the vendor's SDK.

    The options that the CLI takes as `variables` are then refused, since the SDK has options of its own for them.
    """
    takes: Heeded = "configuration"
    """The most that it heeds of what a run is given. Each value includes those after it.

    `flags` are the adapter's `flags`, `permissions` and `trust_args`. `configuration` is what its `configure` and its
    agent lowering add. `files` are its `instruction_files`, and `variables` its `variables`.
    """
    by_wire: tuple[str, ...] = ()
    """The features that the backend provides through the protocol, in place of flags or configuration."""
    modes: Mapping[PermissionPolicy, str] = field(default_factory=dict)
    """The policies that go by wire, each with the protocol's own name for it."""
    plan: Callable[[Draft], None] = lambda draft: None
    """Finishes the command, in place of the adapter's `plan`."""
    rehearsal_settings: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """Keys to set in the JSON files of a rehearsal's home, beyond what the adapter's `stage` writes there."""

    @property
    def is_configured(self) -> bool:
        return self.takes in ("flags", "configuration")


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class AcpServer(Server):
    """A server of the Agent Client Protocol. The defaults assume only what the protocol itself promises."""

    takes: Heeded = "variables"
    by_wire: tuple[str, ...] = ("model", "effort", "bypass")
    program: str | None = None
    """The server's name, where it is a program of its own in the CLI's folder."""
    compact_command: str | None = None
    rename_method: str | None = None
    features: tuple[str, ...] = ()
    """The features of a session that it has, beyond those of every such server and those that the fields imply."""
    logs_every_call: bool = True
    """If not, a turn's usage is marked `partial`."""
    notes: tuple[str, ...] = ()
