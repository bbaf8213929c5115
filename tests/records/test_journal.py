import subprocess

import pytest

from harness import HarnessError
from harness.records.journal import Journal, read_journal
from harness.sessions.backends.claude.transcripts import append_tag, title_and_tag
from tests.support.processes import python_program


@pytest.fixture
def path(tmp_path):
    return tmp_path / "journal.jsonl"


@pytest.mark.parametrize("torn", [b"{", b'{"n":2}', b"\0" * 200_000], ids=["start", "no-line-feed", "zeros"])
@pytest.mark.parametrize("whole", [0, 1])
def test_a_torn_last_line_is_ignored_and_then_cut_off(path, whole, torn):
    path.write_bytes(b'{"n":1}\n' * whole + torn)
    assert list(read_journal(path)) == [{"n": 1}] * whole
    with Journal(path, busy="") as journal:
        journal.append({"text": "a\nb\u2028\udc80"})
    assert list(read_journal(path)) == [{"n": 1}] * whole + [{"text": "a\nb\u2028\udc80"}]


def test_there_is_one_writer_at_a_time(path):
    with Journal(path, busy=""), pytest.raises(HarnessError, match="is taken"):
        Journal(path, busy="is taken")
    Journal(path, busy="").close()


def test_damage_before_the_end_is_refused_by_line(path):
    path.write_text('{}\n{"n\n{}\n')
    with pytest.raises(HarnessError, match=r"journal\.jsonl, line 2: is damaged"):
        list(read_journal(path))


def test_a_failed_append_leaves_no_part_of_itself(path):
    source = """
        import contextlib, pathlib, resource, sys
        from harness.records.journal import Journal
        journal = Journal(pathlib.Path(sys.argv[1]), busy="")
        resource.setrlimit(resource.RLIMIT_FSIZE, (50, 50))
        for entry in ({"n": 1}, {"n": "x" * 100}, {"n": 3}):
            with contextlib.suppress(OSError):
                journal.append(entry)
    """
    with python_program(source, path, stdout=subprocess.DEVNULL) as program:
        assert program.wait(60) == 0
    assert list(read_journal(path)) == [{"n": 1}, {"n": 3}]


@pytest.mark.parametrize("ending", ["", '{"type":"us'], ids=["whole", "torn"])
def test_a_tag_gets_a_line_of_its_own_in_claude_codes_transcript(path, ending):
    path.write_text(before := '{"type":"custom-title","customTitle":"Title"}\n' + ending)
    append_tag(path, "kept")
    assert title_and_tag(path) == ("Title", "kept")
    assert path.read_text().splitlines()[:-1] == before.splitlines()
