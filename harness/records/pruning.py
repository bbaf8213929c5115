"""Removing old records."""

from __future__ import annotations

import shutil
from datetime import UTC, datetime

from harness.contract.spec import StrPath
from harness.records.reading import Record, list_records


def prunable(folder: StrPath | None, *, older_than_seconds: float, keep_last: int) -> list[Record]:
    """Those that started that long ago, less the newest `keep_last` of all, and less any that is live."""
    now = datetime.now(UTC)
    return [
        record
        for record in list_records(folder)[keep_last:]
        if record.state != "running"
        and (now - record.started_at).total_seconds() >= older_than_seconds
        # A record that a person has renamed, or linked here from elsewhere, is one that they mean to keep.
        and record.folder.name == record.run_id
        and not record.folder.is_symlink()
    ]


def remove(record: Record) -> None:
    shutil.rmtree(record.folder)
