"""Putting a session in front of the scripted model."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from harness.contract.checks import check_fields
from harness.contract.script import DEFAULT_SCRIPT, Step
from harness.scope.direct_rehearsal import DirectRehearsal
from harness.scope.scope import Scope
from harness.scripted_model import ScriptedModel
from harness.sessions.endpoint import check_has_own_server, set_up_server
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
        check_has_own_server(spec)
        rehearsal = DirectRehearsal(scope, spec.harness, spec, script)
        staged = rehearsal.spec if spec.endpoint else set_up_server(rehearsal.spec, rehearsal.home)
        yield SessionRehearsal(staged, rehearsal.model, rehearsal.home, rehearsal.extend)
