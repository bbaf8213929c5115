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
from harness.process.steps import Steps, drive
from harness.scope.scope import Scope
from harness.scripted_model import ScriptedModel
from harness.sessions.registry import find_backend
from harness.sessions.spec import SessionSpec


@dataclass(frozen=True)
class SessionRehearsal:
    spec: SessionSpec
    """The spec to open. It may be opened again, or varied with `dataclasses.replace`, until the block ends."""
    model: ScriptedModel
    """Has the requests that it received, and the ledger of the usage that it served."""
    home: Path
    """The CLI's HOME, which is removed when the block ends."""
    extend: Callable[[Iterable[Step]], None]
    """Adds steps for a later turn."""


@contextmanager
def rehearse_session(spec: SessionSpec, script: Sequence[Step] = DEFAULT_SCRIPT) -> Iterator[SessionRehearsal]:
    """A rehearsal that outlasts one session, so that it can be resumed or forked, and its model looked at.

    Otherwise `SessionSpec.rehearse` is enough. Raises `HarnessError` if the CLI cannot be rehearsed.
    """
    check_fields(spec)
    with Scope(spec, "session") as scope:
        staged, endpoint = drive(open_rehearsal(scope, replace(spec, rehearse=script))), scope.endpoint
        assert endpoint is not None
        yield SessionRehearsal(staged, endpoint.model, endpoint.home, endpoint.extend)


def open_rehearsal(scope: Scope, spec: SessionSpec) -> Steps[SessionSpec]:
    """Open the scope's endpoint, with what a server needs beyond a run's staging. Returns the spec to launch."""
    server = find_backend(spec.harness, spec.backend).server_of(get_adapter(spec.harness))
    if spec.opencode is not None:
        invalid("opencode", "a rehearsal cannot choose the model of a server that it did not start")
    staged = yield from scope.open_endpoint(spec.harness, spec)
    assert scope.endpoint is not None
    home = scope.endpoint.home
    for name, settings in server.rehearsal_settings.items():
        (home / name).write_bytes(orjson.dumps({**read_json(home / name), **settings}))
    # The caller's own profile may hold real logins.
    return replace(staged, omp_sdk=spec.omp_sdk and replace(spec.omp_sdk, agent_dir=home / ".omp/agent"))
