"""Reading a CLI's SQLite database without getting in its way."""

from __future__ import annotations

import sqlite3
from contextlib import closing
from pathlib import Path

from harness.parsers._fields import JsonObject


def select(database: Path, query: str, *parameters: object) -> list[JsonObject]:
    """The rows of a query, by column name. A database or table that does not exist yet has none."""
    if not database.is_file():
        return []
    database = database.resolve()
    # A reader of the write-ahead log blocks no writer. Where there is no log, plain read-only mode would create one.
    mode = "mode=ro" if Path(f"{database}-wal").exists() else "immutable=1"
    with closing(sqlite3.connect(f"{database.as_uri()}?{mode}", uri=True)) as connection:
        connection.row_factory = sqlite3.Row
        try:
            return [dict(row) for row in connection.execute(query, parameters)]
        except sqlite3.OperationalError as error:
            if str(error).startswith("no such table"):
                return []
            raise
