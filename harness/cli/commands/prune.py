from typing import Annotated

import typer

from harness.cli import values
from harness.cli.flags import DryRun, Json
from harness.cli.output import STDOUT, print_json
from harness.cli.reports.records import Folder
from harness.contract.checks import invalid
from harness.records.conversations import prune_conversations
from harness.records.pruning import prunable, remove


def command(
    older_than: Annotated[str | None, typer.Option(metavar="AGE", help="As 12h, 30d or 4w.")] = None,
    keep_last: Annotated[str | None, typer.Option(metavar="N", help="Keep the newest N, however old.")] = None,
    dry_run: DryRun = False,
    folder: Folder = None,
    as_json: Json = False,
) -> None:
    """Remove old records, and old conversations with an endpoint. Those of a live run are never removed."""
    if older_than is None and keep_last is None:
        invalid("prune", "say what to remove, with --older-than, --keep-last or both")
    seconds = 0 if older_than is None else values.age("--older-than", older_than)
    kept = 0 if keep_last is None else values.count("--keep-last", keep_last)
    records = prunable(folder, older_than_seconds=seconds, keep_last=kept)
    for record in records:
        if not dry_run:
            remove(record)
        if not as_json:
            STDOUT.line(f"{record.run_id}  {record.started_at:%Y-%m-%d %H:%M}")
    # Whoever names a folder of records means only those.
    conversations = [] if folder else prune_conversations(older_than_seconds=seconds, keep_last=kept, dry_run=dry_run)
    if as_json:
        removed = {"removed": [record.run_id for record in records], "conversations": list(map(str, conversations))}
        print_json({"ok": True, "dry_run": dry_run, **removed})
    else:
        also = f" and {_counted(len(conversations), 'conversation')}" if conversations else ""
        STDOUT.line(f"{'Would remove' if dry_run else 'Removed'} {_counted(len(records), 'record')}{also}.")


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
