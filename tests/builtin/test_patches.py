import os

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from harness.builtin.approval import diff_rows
from harness.builtin.errors import Denied
from harness.builtin.patches import make_patch
from harness.builtin.workspace import TextFile
from tests.builtin.support import error_of, use


def patch_of(text, old, new):
    return make_patch(TextFile("file", text, None), old, new)


@pytest.fixture
def file(workdir):
    (file := workdir / "file").write_text("one\ntwo\n")
    return file


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        ("a\nb\n", "b", "x\r\ny", "a\nx\ny\n"),
        ("a\r\nb\r\nc\r\n", "a\nb", "x\ny\nz", "x\r\ny\r\nz\r\nc\r\n"),
        ("a\r\nb", "b", "b\nc", "a\r\nb\r\nc"),
        ("a\r\nb\nc\r\nd\n", "a\nb\nc\nd", "x\nb\nc\ny", "x\r\nb\nc\r\ny\n"),
        ("\ufeffa\r\n", "a", "b", "\ufeffb\r\n"),
        ("a\rb\x0cc\n", "b", "x", "a\rx\x0cc\n"),
        ("a\n", "a\n", "", ""),
    ],
)
def test_line_ends_and_all_else_are_kept(before, old, new, after):
    assert patch_of(before, old, new).result == after


@given(*[st.text("ab\n", max_size=30)] * 4, st.sampled_from(["\n", "\r\n"]))
def test_a_patch_is_a_plain_replacement_and_its_diff_is_all_of_it(head, old, new, tail, line_end):
    old, head = f"<{old}>", f"\n{head}"
    assume(new != old)
    before, after = ((head + middle + tail).replace("\n", line_end) for middle in (old, new))

    patch = patch_of(before, old, new)

    assert patch.result == after
    assert "".join([*patch.before, *(text for mark, text in patch.diff if mark != "+"), *patch.after]) == before


def test_the_file_is_swapped_whole_and_keeps_its_mode(toolbox, file):
    file.chmod(0o751)

    with file.open() as earlier_reader:
        said = use(toolbox(), "propose_patch", path="file", old_text="two", new_text="2\n3")
        assert earlier_reader.read() == "one\ntwo\n"

    assert said == "Patched file at line 2 (+2 -1)."
    assert (file.read_text(), file.stat().st_mode & 0o7777) == ("one\n2\n3\n", 0o751)
    assert os.listdir(file.parent) == ["file"]


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("three", "x", "not in the file"),
        ("o", "x", "more than once"),
        ("aa", "x", "more than once"),
        ("", "x", "old_text"),
        ("two", "two", "the same"),
        ("two", "\0", "NUL"),
        ("two", "a\rb", "carriage return"),
        ("two", "\n" * 501, "at most 500 lines"),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_nobody_is_asked_about_a_patch_that_cannot_be_made(toolbox, file, old, new, complaint):
    file.write_text("one two aaa")

    assert complaint in error_of(toolbox(approve=pytest.fail), "propose_patch", path="file", old_text=old, new_text=new)


def test_a_change_cannot_be_buried_in_an_endless_line(toolbox, file):
    file.write_text("x" * 200_000 + "two")

    assert "too long" in error_of(toolbox(), "propose_patch", path="file", old_text="two", new_text="2")


def test_a_denied_patch_changes_nothing(toolbox, file):
    with pytest.raises(Denied):
        use(toolbox(approve=lambda patch: False), "propose_patch", path="file", old_text="two", new_text="2")

    assert file.read_text() == "one\ntwo\n"


def edit_unnoticeably(file):
    status = file.stat()
    file.write_text("ONE\ntwo\n")
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))


def swap_for_a_link(file):
    file.symlink_to(file.rename(file.parent.parent / "moved"))


@pytest.mark.parametrize("change", [edit_unnoticeably, swap_for_a_link, os.unlink, lambda file: file.chmod(0o700)])
def test_a_patch_fails_if_the_file_changes_while_the_person_thinks(toolbox, file, change):
    tools = toolbox(approve=lambda patch: change(file) or True)

    assert error_of(tools, "propose_patch", path="file", old_text="two", new_text="2").startswith("file")
    assert not file.exists() or "two" in file.read_text()
    assert set(os.listdir(file.parent)) <= {"file"}


def test_a_failed_write_loses_nothing(toolbox, file, monkeypatch):
    def disk_is_full(fd):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", disk_is_full)

    assert "No space" in error_of(toolbox(), "propose_patch", path="file", old_text="two", new_text="2")
    assert (file.read_text(), os.listdir(file.parent)) == ("one\ntwo\n", ["file"])


@pytest.mark.parametrize("hider", "\x1b\x08\x9b\u202e\u2066\u200b\u200f\u2028\xa0\u3164\ufe0f\U000e0041")
def test_the_diff_spells_out_whatever_could_hide(hider):
    assert list(diff_rows(patch_of("a\n", "a", f"é{hider}b"), 80)) == ["- a", f"+ é{ascii(hider)[1:-1]}b"]


def test_a_long_line_cannot_wrap_into_a_forged_one_and_is_not_cut():
    rows = diff_rows(patch_of("keep\na", "a", "12345678- forged世界世界世界"), 10)

    no_end = "\\ no line end"
    assert list(rows) == ["  keep", "- a", no_end, "+ 12345678", "+…- forged", "+…世界世界", "+…世界", no_end]
