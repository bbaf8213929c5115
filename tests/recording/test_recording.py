import json
import sqlite3
from contextlib import closing

from harness.parsers._sqlite import select
from tests.recording import recorder
from tests.recording.eliding import Elider
from tests.recording.watching import ReadWatcher

SYSTEM_PROMPT = (
    "You are a careful assistant who writes very good code.\n\nBe brief.\nNever push to the main branch unless asked."
)
OURS = "Do exactly as the script here says."


def test_what_the_cli_sent_to_the_model_is_elided_however_it_is_printed_and_our_own_words_are_not():
    elider = Elider(sent=[f"{SYSTEM_PROMPT}\n{OURS}"], ours=[OURS])
    untouched = f'{{"prompt":  "{OURS}", "tokens": 7}}'
    nested = json.dumps({"request": json.dumps({"system": SYSTEM_PROMPT}), "blob": "x" * 301})
    prefixed = "\n".join(f"SYSTEM {line}" for line in SYSTEM_PROMPT.splitlines())

    assert elider.text(f"{untouched}\n{nested}\n{prefixed}\nDone.\n").split("\n") == [
        untouched,
        r'{"request":"{\"system\":\"[elided]\"}","blob":"[elided]"}',
        "[elided]",
        "Done.",
        "",
    ]


def test_only_the_files_and_columns_that_were_read_are_kept_and_they_outlive_the_originals(tmp_path):
    for name in ("usage.json", "unread.json"):
        (tmp_path / name).write_text("{}")
    with closing(sqlite3.connect(tmp_path / "state.db")) as database:
        database.executescript("""
            CREATE TABLE calls (id TEXT, tokens INTEGER, system TEXT); CREATE TABLE other (id);
            INSERT INTO calls VALUES ('it''s', 7, 'secret');
        """)
    watcher = ReadWatcher(tmp_path)

    with watcher.watching():
        (tmp_path / "usage.json").read_bytes()
        select(tmp_path / "state.db", "SELECT tokens FROM calls WHERE id = ?", "it's")
    (tmp_path / "usage.json").unlink()

    assert watcher.texts(str.upper) == {
        tmp_path / "usage.json": "{}",
        tmp_path / "state.db.sql": """CREATE TABLE "calls" ("id" TEXT, "tokens" INTEGER);\n"""
        """INSERT INTO "calls" VALUES ('IT''S', 7);\n""",
    }


def test_a_word_in_a_database_is_kept_though_the_cli_sent_it():
    elider = Elider(sent=[f"assistant\n{SYSTEM_PROMPT}"], ours=[])

    assert (elider.cell("assistant"), elider.cell("Be brief.")) == ("assistant", recorder.ELIDED)
