"""Putting a real CLI in front of the scripted model, where it can use no real key or account."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TypeVar

from harness.adapters import Adapter, Stage, Staging
from harness.adapters._registry import get_adapter
from harness.contract.checks import invalid
from harness.contract.errors import HarnessError
from harness.contract.script import DEFAULT_SCRIPT, CallTool, Say, Shell, Step
from harness.contract.spec import AgentOptions
from harness.process.folders import scratch_folder
from harness.scope.planning import REHEARSAL_VARIABLE, requested_model
from harness.scope.schema import AnswerSchema
from harness.scripted_model import ScriptedModel
from harness.scripted_model.schemas import example

# All that a CLI inherits. No key, proxy or configuration variable is among them.
_HARMLESS_VARIABLES = ("PATH", "LANG", "LC_ALL", "TERM", "SHELL", "USER", "LOGNAME", "TZ")
# Names that lead any CLI to an account: a credential, an endpoint, a proxy, or a folder of settings.
_LEADS_TO_AN_ACCOUNT = r"(?i)^XDG_|(^|_)(API_?KEY|ACCESS_KEY|TOKEN|CREDENTIALS|BASE_URL|API_BASE|PROXY)(_|$)"


Spec = TypeVar("Spec", bound=AgentOptions)


class ScriptedEndpoint:
    """The scripted model, serving until its `model` is closed, and the throwaway home that points a CLI at it."""

    def __init__(self, harness: str, options: AgentOptions) -> None:
        self._adapter = adapter = get_adapter(harness)
        if adapter.rehearsal_model is None:
            message = f"{harness} cannot be rehearsed: it has no way to use a model server of ours"
            raise HarnessError("unsupported-capability", message)
        for option in ("config_home", "config_file"):
            if getattr(options, option) is not None:
                invalid(option, "a rehearsal brings its own configuration, so that no real account can be used")
        self.folder = scratch_folder(os.urandom(8).hex())
        self.home = self.folder / "home"
        self._model_name = requested_model(options) or adapter.rehearsal_model
        self.model = ScriptedModel(
            in_words_of(adapter, _script(adapter, options)),
            is_side_call=lambda request: adapter.is_side_call(request.tools, request.text),
        )

    @property
    def files(self) -> dict[str, str]:
        """What must be in `folder` while the CLI runs."""
        return {
            "tmp/.keep": "",
            **{f"home/{name}": text for name, text in {".keep": "", **self._staging.files}.items()},
        }

    def configure(self, spec: Spec) -> Spec:
        """`spec`, such that its CLI talks to this model and can use no real key or account."""
        staging = self._staging
        inherited = {name: os.environ[name] for name in _HARMLESS_VARIABLES if name in os.environ}
        ours = {"HOME": str(self.home), "TMPDIR": str(self.folder / "tmp"), REHEARSAL_VARIABLE: "1", **staging.env}
        return replace(
            spec,
            rehearse=False,
            model=staging.model or self._model_name,
            env={**inherited, **self._without_accounts(spec.env or {}), **ours},
            inherit_env=False,
            extra_args=(*staging.extra_args, *spec.extra_args),
        )

    def extend(self, script: Iterable[Step]) -> None:
        """Add steps for a later turn."""
        self.model.extend(in_words_of(self._adapter, script))

    def answer_next(self, schema: AnswerSchema | None, has_schema_tool: bool) -> None:
        """Add the default answer for a session's next turn, made to fit that turn's schema."""
        self.extend(_default_script(schema, self._adapter.schema_tool if has_schema_tool else None))

    @cached_property
    def _staging(self) -> Staging:
        return self._adapter.stage(Stage(self.model.url, self.home, self._model_name, self.model.key))

    def _without_accounts(self, env: Mapping[str, str]) -> dict[str, str]:
        """The spec's `env`, less all that is addressed to the CLI or its provider.

        To outrank single names is not enough: each CLI has others, which choose another provider or configuration.
        """
        marks = (self.model.url, str(self.home), self.model.key)
        pointers = [name for name, value in self._staging.env.items() if any(mark in value for mark in marks)]
        families = {_family(name) for name in (self._adapter.executable, *self._adapter.variables.values(), *pointers)}
        return {
            name: value
            for name, value in env.items()
            if _family(name) not in families and not re.search(_LEADS_TO_AN_ACCOUNT, name)
        }


def _family(name: str) -> str:
    return re.split("[_-]", name.upper())[0]


def _script(adapter: Adapter, options: AgentOptions) -> Sequence[Step]:
    """The default script's answer is made to fit the schema."""
    script = DEFAULT_SCRIPT if isinstance(options.rehearse, bool) else options.rehearse
    if options.output_schema is None or script != DEFAULT_SCRIPT:
        return script
    return _default_script(AnswerSchema(options.output_schema), adapter.schema_tool)


def _default_script(schema: AnswerSchema | None, schema_tool: str | None) -> Sequence[Step]:
    """One answer that fits `schema`, given through `schema_tool` too if the CLI has been offered one."""
    if schema is None:
        return DEFAULT_SCRIPT
    answer = example(schema.json_schema, "A rehearsal.")
    call = [CallTool(schema_tool, answer)] if schema_tool and isinstance(answer, dict) else []
    return [*call, Say(json.dumps(answer))]


def in_words_of(adapter: Adapter, script: Iterable[Step]) -> list[Step]:
    """The script, with the replies that make this CLI run a command or end its turn."""

    def translate(step: Step) -> Step:
        if isinstance(step, Shell):
            return adapter.shell_step(step)
        return adapter.answer_step(step) if isinstance(step, Say) and not step.truncated else step

    return [translate(step) for step in script]
