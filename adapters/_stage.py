"""How a CLI is pointed at a model server of ours: the scripted model, or the gateway to an endpoint."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from harness.contract.endpoint import ModelApi
from harness.contract.spec import PermissionPolicy

PROVIDER = "harness"
"""The name of the gateway among a CLI's providers. It is nobody else's, so no project has settings for it."""
CONTEXT_TOKENS, OUTPUT_TOKENS = 128_000, 16_384
"""The limits of an endpoint's model, for a CLI that must be told some."""


@dataclass(frozen=True)
class Stage:
    """What a rehearsal, or a job with an endpoint, offers the adapter."""

    url: str
    """The server, as `http://127.0.0.1:PORT`."""
    home: Path
    """A folder that is new, and thrown away afterwards. It is the CLI's HOME, unless it declares `model_apis` and
    `api` is set: then `Staging.env` must lead the CLI here."""
    model: str
    """The model asked for, as the spec names it, or else the adapter's `rehearsal_model`."""
    key: str = "rehearsal-dummy-key"
    """The API key to give the CLI. It works for this job only. Keep it out of `extra_args`, which `ps` shows."""
    api: ModelApi | None = None
    """What the job's endpoint speaks, if it has one. `model` is then that endpoint's id, which may be any name."""
    environment: Mapping[str, str] = field(default_factory=dict, repr=False)
    """The variables that the agent's tools should see, before the staging adds its own."""

    def api_among(self, apis: Sequence[ModelApi]) -> ModelApi:
        """The endpoint's own if it is one of `apis`, and else the first, which the gateway translates."""
        return self.api if self.api is not None and self.api in apis else apis[0]

    def is_translated(self, apis: Sequence[ModelApi]) -> bool:
        """Whether the endpoint speaks none of `apis`. It then lacks the tools that their provider runs itself."""
        return self.api not in (None, *apis)

    def usual_values(self, variables: Iterable[str]) -> dict[str, str | None]:
        """What the agent's tools should see in each of `variables`, or None where it should be unset."""
        return {name: self.environment.get(name) for name in variables}

    def base_url(self, api: ModelApi) -> str:
        """As the SDK of that API takes it."""
        return f"{self.url}/v1" if api.startswith("openai") else self.url

    def versioned_url(self, api: ModelApi) -> str:
        return f"{self.url}/{'v1beta' if api == 'gemini' else 'v1'}"


@dataclass(frozen=True, kw_only=True)
class Staging:
    """What the CLI needs in order to talk to that server, and to nothing else."""

    env: Mapping[str, str] = field(default_factory=dict)
    """An adapter that sets HOME here, or a variable that other programs heed, must give its tools the usual back."""
    files: Mapping[str, str] = field(default_factory=dict)
    """Contents by path, relative to `Stage.home`."""
    extra_args: tuple[str, ...] = ()
    model: str | None = None
    """The spec's `model`, where the CLI needs an alias for it."""
    history: tuple[str, ...] = ()
    """Where in `Stage.home` the CLI stores its sessions. A folder ends in a slash. With an endpoint, these alone
    outlast the job, for `resume`. They are links, and a value in `env` that names one gets the lasting path.
    Users have conversations stored under these paths, so add to them, but do not change them."""
    before_resume: Callable[[], None] | None = None
    """Called once an earlier job's `history` is in `Stage.home`. It removes what would lead the CLI to that job's
    server, which has gone. It may raise OSError."""


@dataclass(frozen=True)
class ShellGrant:
    """The authority under which the CLI runs a scripted shell command, also for root."""

    policy: PermissionPolicy = "bypass"
    extra_args: tuple[str, ...] = ()
