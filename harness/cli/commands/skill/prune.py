from typing import Annotated

import typer

from harness.cli import values
from harness.cli.commands.skill._flags import DryRun, Folder
from harness.cli.flags import Json
from harness.cli.output import STDOUT, print_json
from harness.contract.checks import invalid
from harness.workflows.skills.runs import Runs
from harness.workflows.skills.skill import load_skill


def command(
    folder: Folder,
    older_than: Annotated[str, typer.Option(metavar="TIME", help="How long ago they must have ended, as 720h.")],
    keep_last: Annotated[str, typer.Option(metavar="N", help="Keep this many of the last to end.")] = "0",
    dry_run: DryRun = False,
    as_json: Json = False,
) -> None:
    """Remove the journals of runs that have ended. A run that is still open is never removed."""
    seconds, count = values.duration("--older-than", older_than), values.whole_number("--keep-last", keep_last)
    if seconds < 0 or count < 0:
        invalid("--older-than" if seconds < 0 else "--keep-last", "must not be negative")
    runs = Runs(load_skill(folder))
    chosen = runs.prunable(older_than_seconds=seconds, keep_last=count)
    if not dry_run:
        for run_id in chosen:
            runs.path(run_id).unlink()
    if as_json:
        print_json({"ok": True, "dry_run": dry_run, "removed": chosen})
    else:
        lines = [f"{'would remove' if dry_run else 'removed'} {run_id}" for run_id in chosen]
        STDOUT.line("\n".join(lines) or "Nothing to remove.")
