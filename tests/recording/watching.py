"""Learning which files a parser reads by watching this process, so that no parser has to say."""

import os
import sqlite3
import sys
from collections import defaultdict
from contextlib import closing, contextmanager
from pathlib import Path
from unittest import mock

from tests.recording.cases import DATABASE_SUFFIX

_connect = sqlite3.connect


class ReadWatcher:
    """Copies each file below `root` as it is read, since a run's private folder goes away with the run."""

    def __init__(self, root):
        self._root = root
        self._is_watching = False
        sys.addaudithook(self._on_audit)

    @contextmanager
    def watching(self):
        self._files, self._databases, self._columns = {}, {}, defaultdict(lambda: defaultdict(set))
        self._is_watching = True
        try:
            with mock.patch.object(sqlite3, "connect", self._connect_and_watch):
                yield
        finally:
            self._is_watching = False

    def texts(self, edit_cell):
        """What was last read, by path. A database is SQL text, in which each string has been through `edit_cell`."""
        texts = dict(self._files)
        for path, copy in self._databases.items():
            with closing(copy):
                tables = (_dump(copy, *read, edit_cell) for read in sorted(self._columns[path].items()))
                texts[Path(f"{path}{DATABASE_SUFFIX}")] = "".join(tables)
        return texts

    def _on_audit(self, event, arguments):
        if event != "open" or not self._is_watching or isinstance(arguments[0], int):
            return
        path = Path(os.path.abspath(os.fsdecode(arguments[0])))
        if path.is_relative_to(self._root) and path.is_file():
            self._is_watching = False  # Reading it here is an `open` too.
            try:
                self._files[path] = path.read_bytes().decode(errors="replace")
            finally:
                self._is_watching = True

    def _connect_and_watch(self, *arguments, **options):
        connection = _connect(*arguments, **options)
        path = Path(connection.execute("PRAGMA database_list").fetchone()[2])
        if path not in self._databases:
            self._databases[path] = _connect(":memory:")
        connection.backup(self._databases[path])

        def note(action, table, column, *_):
            if action == sqlite3.SQLITE_READ:
                self._columns[path][table].add(column)
            return sqlite3.SQLITE_OK

        connection.set_authorizer(note)
        return connection


def _dump(database, table, read, edit_cell):
    declared = database.execute("SELECT name, type FROM pragma_table_info(?) WHERE name NOTNULL", [table]).fetchall()
    if not database.execute("SELECT 1 FROM sqlite_master WHERE name = ?", [table]).fetchone():
        return ""  # SQLite's own, such as json_each.
    columns = {f'"{name}"': kind for name, kind in [column for column in declared if column[0] in read] or declared[:1]}
    lines = [f'CREATE TABLE "{table}" ({", ".join(f"{name} {kind}".strip() for name, kind in columns.items())});\n']
    for row in database.execute(f'SELECT {", ".join(columns)} FROM "{table}" NOT INDEXED').fetchall():
        cells = (edit_cell(cell) if isinstance(cell, str) else cell for cell in row)
        literals = (database.execute("SELECT quote(?)", [cell]).fetchone()[0] for cell in cells)
        lines.append(f'INSERT INTO "{table}" VALUES ({", ".join(literals)});\n')
    return "".join(lines)
