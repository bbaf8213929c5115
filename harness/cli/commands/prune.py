import re
from typing import Annotated

import typer

from harness.cli import values
from harness.cli.flags import Json
from harness.cli.output import STDOUT, print_json
from harness.cli.reports.records import Folder
from harness.contract.checks import invalid
from harness.records.pruning import prunable, remove

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}


def command(
    older_than: Annotated[str | None, typer.Option(metavar="AGE", help="As 12h, 30d or 4w.")] = None,
    keep_last: Annotated[str | None, typer.Option(metavar="N", help="Keep the newest N, however old.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would be removed.")] = False,
    folder: Folder = None,
    as_json: Json = False,
) -> None:
    """Remove old records. That of a live run is never removed."""
    if older_than is None and keep_last is None:
        invalid("prune", "say what to remove, with --older-than, --keep-last or both")
    if (kept := 0 if keep_last is None else values.whole_number("--keep-last", keep_last)) < 0:
        invalid("--keep-last", f"must be zero or more, got {kept}")
    records = prunable(folder, older_than_seconds=0 if older_than is None else _age(older_than), keep_last=kept)
    for record in records:
        if not dry_run:
            remove(record)
        if not as_json:
            STDOUT.line(f"{record.run_id}  {record.started_at:%Y-%m-%d %H:%M}")
    if as_json:
        print_json({"ok": True, "dry_run": dry_run, "removed": [record.run_id for record in records]})
    else:
        STDOUT.line(f"{'Would remove' if dry_run else 'Removed'} {len(records):,} record{'s' * (len(records) != 1)}.")


def _age(text: str) -> float:
    """The unit is required: whoever types 30 for days must not get seconds."""
    if not (found := re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]+)?) ?([smhdw])", text.strip())):
        invalid("--older-than", f"expected an age with its unit, such as 45m, 12h, 30d or 4w, got {text!r}")
    return float(found[1]) * _SECONDS[found[2]]
