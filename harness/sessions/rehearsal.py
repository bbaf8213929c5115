"""Putting a session in front of the scripted model."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import orjson

from harness.adapters._registry import get_adapter
from harness.contract.checks import check_fields, invalid
from harness.contract.script import DEFAULT_SCRIPT, Step
from harness.parsers._logs import read_json
from harness.rehearsal import rehearse
from harness.scripted_model import ScriptedModel
from harness.sessions.registry import find_backend
from harness.sessions.spec import SessionSpec, as_run_spec


@dataclass(frozen=True)
class SessionRehearsal:
    spec: SessionSpec
    """The spec to open. It may be opened again, or varied with `dataclasses.replace`, until the block ends."""
    model: ScriptedModel
    home: Path
    extend: Callable[[Iterable[Step]], None]
    """Adds steps for a later turn."""


@contextmanager
def rehearse_session(spec: SessionSpec, script: Sequence[Step] = DEFAULT_SCRIPT) -> Iterator[SessionRehearsal]:
    """`rehearse` for a session: a model that follows `script`, and a throwaway home with dummy keys."""
    check_fields(spec)
    backend = find_backend(spec.harness, spec.backend)
    if spec.opencode is not None:
        invalid("opencode", "a rehearsal cannot choose the model of a server that it did not start")
    with rehearse(replace(as_run_spec(spec), prompt="Rehearse.", resume=None), script) as rehearsal:
        run = rehearsal.spec
        staged = replace(spec, model=run.model, env=run.env, inherit_env=run.inherit_env, extra_args=run.extra_args)
        for name, settings in backend.server_of(get_adapter(spec.harness)).rehearsal_settings.items():
            (file := rehearsal.home / name).write_bytes(orjson.dumps({**read_json(file), **settings}))
        if spec.omp_sdk:  # The caller's profile may hold real logins.
            staged = replace(staged, omp_sdk=replace(spec.omp_sdk, agent_dir=rehearsal.home / ".omp/agent"))
        yield SessionRehearsal(staged, rehearsal.model, rehearsal.home, rehearsal.extend)
