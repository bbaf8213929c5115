"""`--rehearse` and `--script`, for every command that runs an agent."""

from typing import Annotated

import typer

from harness.contract.checks import invalid
from harness.contract.script import DEFAULT_SCRIPT, Step

REHEARSE_HELP = "Run the real CLI against a scripted model, for free."
SCRIPT_HELP = "What that model should say and do."
Rehearse = Annotated[bool, typer.Option("--rehearse", help=REHEARSE_HELP)]
Script = Annotated[str | None, typer.Option(metavar="FILE", help=SCRIPT_HELP)]


def steps_of(rehearse: bool, script: str | None) -> tuple[Step, ...] | None:
    """What the model does, or None for a real run."""
    if script is None:
        return DEFAULT_SCRIPT if rehearse else None
    if not rehearse:
        invalid("--script", "needs --rehearse")
    from harness.rehearsal import load_script

    return tuple(load_script(script))
