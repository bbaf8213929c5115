import sqlite3
from contextlib import closing

import pytest

from harness.parsers._sqlite import select

QUERY = "select tokens from usage where session = ?"


def open_database(path):
    connection = sqlite3.connect(path, isolation_level=None)
    connection.execute("pragma journal_mode = wal")
    connection.execute("create table usage (session, tokens)")
    connection.execute("insert into usage values ('ours', 7), ('theirs', 9)")
    return closing(connection)


def test_a_missing_database_is_empty_and_stays_missing(tmp_path):
    assert select(tmp_path / "state.db", QUERY, "ours") == []
    assert list(tmp_path.iterdir()) == []


def test_a_closed_database_gains_no_files(tmp_path):
    path = tmp_path / "odd ?#% name.db"
    with open_database(path):
        pass
    assert select(path, QUERY, "ours") == [{"tokens": 7}]
    assert list(tmp_path.iterdir()) == [path]


def test_what_is_committed_is_read_while_the_cli_writes(tmp_path):
    with open_database(tmp_path / "state.db") as writer:
        writer.execute("begin immediate")
        writer.execute("update usage set tokens = 100")
        assert select(tmp_path / "state.db", QUERY, "ours") == [{"tokens": 7}]


def test_a_missing_table_is_empty_but_a_changed_one_is_an_error(tmp_path):
    with open_database(tmp_path / "state.db"):
        assert select(tmp_path / "state.db", "select * from later") == []
        with pytest.raises(sqlite3.OperationalError, match="no such column"):
            select(tmp_path / "state.db", "select cost from usage")
