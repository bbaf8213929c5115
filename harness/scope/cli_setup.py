"""Pointing a CLI at a model server of ours, where it can use no key, account or setting of the user's."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import TypeVar

from harness.adapters import Adapter, Stage
from harness.contract.checks import invalid
from harness.contract.endpoint import ModelApi
from harness.contract.errors import HarnessError
from harness.contract.spec import AgentOptions
from harness.process.folders import scratch_folder
from harness.scope.planning import REHEARSAL_VARIABLE

# All that a rehearsed CLI inherits. No key, proxy or configuration variable is among them.
_HARMLESS_VARIABLES = ("PATH", "LANG", "LC_ALL", "TERM", "SHELL", "USER", "LOGNAME", "TZ")
# Names that lead any CLI to an account: a credential, an endpoint, a proxy, or a folder of settings.
_LEADS_TO_AN_ACCOUNT = r"(?i)^XDG_|(^|_)(API_?KEY|ACCESS_KEY|TOKEN|CREDENTIALS|BASE_URL|API_BASE|PROXY)(_|$)"

Spec = TypeVar("Spec", bound=AgentOptions)


def check_can_be_set_up(adapter: Adapter, options: AgentOptions) -> None:
    is_rehearsal = options.rehearse is not False
    if adapter.rehearsal_model is None:
        problem = "cannot be rehearsed" if is_rehearsal else "takes no endpoint"
        raise HarnessError(
            "unsupported-capability", f"{adapter.name} {problem}: it has no way to use a model server of ours"
        )
    for option in ("config_home", "config_file"):
        if getattr(options, option) is not None:
            user = "a rehearsal" if is_rehearsal else "an endpoint"
            invalid(option, f"{user} brings its own configuration, so that no account of yours can be used")


class CliSetup:
    """The private folder, variables and arguments that have one CLI call the server at `url`."""

    def __init__(
        self, adapter: Adapter, options: AgentOptions, *, url: str, key: str, model: str, api: ModelApi | None
    ) -> None:
        """`api` is what the endpoint speaks, if the job has one."""
        self.folder = scratch_folder(os.urandom(8).hex())
        self.home = self.folder / "home"
        self._adapter, self._is_rehearsal = adapter, options.rehearse is not False
        self._stage = Stage(url, self.home, model, key, api)
        self._staging = adapter.stage(self._stage)

    @property
    def files(self) -> dict[str, str]:
        """What must be in `folder` while the CLI runs."""
        return {
            "tmp/.keep": "",
            **{f"home/{name}": text for name, text in {".keep": "", **self._staging.files}.items()},
        }

    def configure(self, spec: Spec) -> Spec:
        """The spec from which to plan the CLI. It is never recorded."""
        staging = self._staging
        env = self.isolated_environment(spec.env) if self._is_rehearsal else self._without_accounts(spec.env or {})
        env |= {"HOME": str(self.home), **staging.env}
        return replace(
            spec,
            model=staging.model or self._stage.model,
            env=env,
            inherit_env=spec.inherit_env and not self._is_rehearsal,
            extra_args=(*staging.extra_args, *spec.extra_args),
        )

    def isolated_environment(self, env: Mapping[str, str] | None) -> dict[str, str]:
        """All that a rehearsal's CLI gets, beside its staging."""
        inherited = {name: os.environ[name] for name in _HARMLESS_VARIABLES if name in os.environ}
        ours = {"HOME": str(self.home), "TMPDIR": str(self.folder / "tmp"), REHEARSAL_VARIABLE: "1"}
        return {**inherited, **self._without_accounts(env or {}), **ours}

    def finish_environment(self, env: Mapping[str, str]) -> dict[str, str]:
        """The last change to the CLI's whole environment, with what it inherits."""
        if not any(name.lower().endswith("_proxy") for name in env):
            return dict(env)
        direct = ",".join(filter(None, [env.get("no_proxy") or env.get("NO_PROXY"), "127.0.0.1"]))
        return {**env, "no_proxy": direct, "NO_PROXY": direct}

    def _without_accounts(self, env: Mapping[str, str]) -> dict[str, str]:
        """The spec's `env`, less all that is addressed to the CLI or its provider.

        To outrank single names is not enough: each CLI has others, which choose another provider or configuration.
        """
        marks = (self._stage.url, str(self.home), self._stage.key)
        pointers = [name for name, value in self._staging.env.items() if any(mark in value for mark in marks)]
        families = {_family(name) for name in (self._adapter.executable, *self._adapter.variables.values(), *pointers)}
        return {
            name: value
            for name, value in env.items()
            if _family(name) not in families and not re.search(_LEADS_TO_AN_ACCOUNT, name)
        }


def _family(name: str) -> str:
    return re.split("[_-]", name.upper())[0]
