"""How a CLI is pointed at the scripted model."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from harness.contract.endpoint import ModelApi
from harness.contract.spec import PermissionPolicy


@dataclass(frozen=True)
class Stage:
    """What a rehearsal offers the adapter."""

    url: str
    """The scripted model, as `http://127.0.0.1:PORT`."""
    home: Path
    """The CLI's HOME: new, and thrown away afterwards."""
    model: str
    """The model asked for, as the spec names it, or else the adapter's `rehearsal_model`."""
    key: str = "rehearsal-dummy-key"
    """The API key to give the CLI. It works for this job only. Keep it out of `extra_args`, which `ps` shows."""
    api: ModelApi | None = None
    """What the job's endpoint speaks, if it has one. `model` is then that endpoint's id, which may be any name."""


@dataclass(frozen=True, kw_only=True)
class Staging:
    """What the CLI needs in order to talk to the scripted model, and to nothing else."""

    env: Mapping[str, str] = field(default_factory=dict)
    files: Mapping[str, str] = field(default_factory=dict)
    """Contents by path, relative to the throwaway HOME."""
    extra_args: tuple[str, ...] = ()
    model: str | None = None
    """The spec's `model`, where the CLI needs an alias for it."""


@dataclass(frozen=True)
class ShellGrant:
    """The authority under which the CLI runs a scripted shell command, also for root."""

    policy: PermissionPolicy = "bypass"
    extra_args: tuple[str, ...] = ()
