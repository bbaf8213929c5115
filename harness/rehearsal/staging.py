"""Putting a real CLI in front of the scripted model, where it can use no real key or account."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from harness.adapters import Adapter, Stage, Staging
from harness.adapters._registry import get_adapter
from harness.adapters._stage import DUMMY_KEY
from harness.contract.checks import invalid, naming
from harness.contract.command import CommandFile
from harness.contract.errors import HarnessError
from harness.contract.script import DEFAULT_SCRIPT, Say, Shell, Step, script_from_data
from harness.contract.spec import RunSpec
from harness.documents.reading import parse_json, read_text
from harness.process.folders import scratch_folder
from harness.process.holding import Hold
from harness.runner.output import REHEARSAL_VARIABLE
from harness.scope.planning import make_plan, requested_model
from harness.scripted_model import Request, ScriptedModel

# All that a CLI inherits. No key, proxy or configuration variable is among them.
_HARMLESS_VARIABLES = ("PATH", "LANG", "LC_ALL", "TERM", "SHELL", "USER", "LOGNAME", "TZ")
# Names that lead any CLI to an account: a credential, an endpoint, a proxy, or a folder of settings.
_LEADS_TO_AN_ACCOUNT = r"(?i)^XDG_|(^|_)(API_?KEY|ACCESS_KEY|TOKEN|CREDENTIALS|BASE_URL|API_BASE|PROXY)(_|$)"


@dataclass(frozen=True)
class Rehearsal:
    spec: RunSpec
    """The spec to run. It may be run again, or varied with `dataclasses.replace`, until the block ends."""
    model: ScriptedModel
    """Has the requests that it received, and the ledger of the usage that it served."""
    home: Path

    def extend(self, script: Iterable[Step]) -> None:
        """Add steps for a later turn."""
        self.model.extend(_in_words_of(get_adapter(self.spec.harness), script))


@contextmanager
def rehearse(spec: RunSpec, script: Sequence[Step] = DEFAULT_SCRIPT) -> Iterator[Rehearsal]:
    """Stage `spec` against a model that follows `script`, in a throwaway home with dummy keys.

    The agent's tools really run, in the real workdir, under the spec's own permission policy.
    """
    run_id = make_plan(spec).command.run_id
    adapter = get_adapter(spec.harness)
    if adapter.rehearsal_model is None:
        message = f"{spec.harness} cannot be rehearsed: it has no way to use a model server of ours"
        raise HarnessError("unsupported-capability", message)
    for option in ("config_home", "config_file"):
        if getattr(spec, option) is not None:
            invalid(option, "a rehearsal brings its own configuration, so that no real account can be used")
    scratch = scratch_folder(run_id)
    with ScriptedModel(_in_words_of(adapter, script), is_side_call=partial(_is_side_call, adapter)) as model:
        stage = Stage(model.url, scratch / "home", requested_model(spec) or adapter.rehearsal_model)
        staging = adapter.stage(stage)
        contents = {".keep": "", "../tmp/.keep": "", **staging.files}
        files = [CommandFile(Path(os.path.normpath(stage.home / name)), text) for name, text in contents.items()]
        inherited = {name: os.environ[name] for name in _HARMLESS_VARIABLES if name in os.environ}
        ours = {"HOME": str(stage.home), "TMPDIR": str(scratch / "tmp"), REHEARSAL_VARIABLE: "1", **staging.env}
        staged = replace(
            spec,
            model=staging.model or stage.model,
            env={**inherited, **_without_accounts(spec.env or {}, adapter, stage, staging), **ours},
            inherit_env=False,
            extra_args=(*staging.extra_args, *spec.extra_args),
        )
        hold = Hold(workdir=None, files=files, scratch=scratch)
        try:
            yield Rehearsal(staged, model, stage.home)
        finally:
            hold.release()


def load_script(path: str | os.PathLike[str]) -> list[Step]:
    """Read a script file. Raises a `HarnessError` that names the file, step and key."""
    document = parse_json(read_text(path), os.fspath(path))
    with naming(os.fspath(path)):
        return script_from_data(document)


def allow_shell(spec: RunSpec) -> RunSpec:
    """`spec`, with the authority that its CLI needs to run a scripted shell command, whoever the user is."""
    grant = get_adapter(spec.harness).shell_grant
    extra_args = (*grant.extra_args, *spec.extra_args)
    return replace(spec, permission_policy=grant.policy, trust_workdir=True, extra_args=extra_args)


def _without_accounts(env: Mapping[str, str], adapter: Adapter, stage: Stage, staging: Staging) -> dict[str, str]:
    """The spec's `env`, less all that is addressed to the CLI or its provider.

    To outrank single names is not enough: each CLI has others, which choose another provider or configuration.
    """
    marks = (stage.url, str(stage.home), DUMMY_KEY)
    pointers = [name for name, value in staging.env.items() if any(mark in value for mark in marks)]
    families = {_family(name) for name in (adapter.executable, *adapter.variables.values(), *pointers)}
    return {
        name: value
        for name, value in env.items()
        if _family(name) not in families and not re.search(_LEADS_TO_AN_ACCOUNT, name)
    }


def _family(name: str) -> str:
    return re.split("[_-]", name.upper())[0]


def _in_words_of(adapter: Adapter, script: Iterable[Step]) -> list[Step]:
    def translate(step: Step) -> Step:
        if isinstance(step, Shell):
            return adapter.shell_step(step)
        return adapter.answer_step(step) if isinstance(step, Say) else step

    return [translate(step) for step in script]


def _is_side_call(adapter: Adapter, request: Request) -> bool:
    return adapter.is_side_call(request.tools, request.text)
