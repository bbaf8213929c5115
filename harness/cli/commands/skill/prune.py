from typing import Annotated

import typer

from harness.cli import values
from harness.cli.commands.skill._flags import Folder
from harness.cli.flags import DryRun, Json
from harness.cli.output import STDOUT, print_json
from harness.workflows.skills.runs import Runs
from harness.workflows.skills.skill import load_skill


def command(
    folder: Folder,
    older_than: Annotated[str, typer.Option(metavar="AGE", help="How long ago they must have ended, as 12h or 30d.")],
    keep_last: Annotated[str, typer.Option(metavar="N", help="Keep this many of the last to end.")] = "0",
    dry_run: DryRun = False,
    as_json: Json = False,
) -> None:
    """Remove the journals of runs that have ended. A run that is still open is never removed."""
    seconds, count = values.age("--older-than", older_than), values.count("--keep-last", keep_last)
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
