"""`--rehearse` and `--script`, for every command that runs an agent."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

import typer

from harness.contract.checks import invalid
from harness.contract.spec import RunSpec

if TYPE_CHECKING:
    from harness.contract.script import Step

Rehearse = Annotated[bool, typer.Option("--rehearse", help="Run the real CLI against a scripted model, for free.")]
Script = Annotated[str | None, typer.Option(metavar="FILE", help="What that model should say and do.")]


def rehearsal_of(rehearse: bool, script: str | None) -> bool | Sequence[Step]:
    """The script's steps if there is one, else whether to rehearse."""
    if script is None:
        return rehearse
    if not rehearse:
        invalid("--script", "needs --rehearse")
    from harness.rehearsal import load_script

    return load_script(script)


def steps_of(rehearse: bool, script: str | None) -> Sequence[Step] | None:
    """What the model does, or None for a real run."""
    if not isinstance(rehearsal := rehearsal_of(rehearse, script), bool):
        return rehearsal
    if not rehearsal:
        return None
    from harness.contract.script import DEFAULT_SCRIPT

    return DEFAULT_SCRIPT


@contextmanager
def rehearsing(spec: RunSpec, steps: Sequence[Step] | None) -> Iterator[RunSpec]:
    if steps is None:
        yield spec
        return
    from harness.rehearsal import rehearse

    with rehearse(spec, steps) as rehearsal:
        yield rehearsal.spec
