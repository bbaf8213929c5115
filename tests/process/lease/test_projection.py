"""What a leased file holds, and that it comes back exactly."""

import os
import stat
import tempfile
from codecs import BOM_UTF8

import pytest

from harness.process.keeper.lease import LeaseConflict, take
from tests.process.lease.support import NOBODY, ORIGINAL, TEXT, Site, spawn, wait

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs a second user")


@pytest.mark.parametrize("mode", [0o644, 0o400, 0o755])
@pytest.mark.parametrize("content", [ORIGINAL, b"", b"no newline", b"caf\xe9 \xff\x00\n", b"a\nb\r\n"])
def test_file_holds_block_then_original_and_comes_back(site, content, mode):
    site.write(content=content, mode=mode)
    before = site.snapshot()
    lease = site.project()
    assert lease.paths == [str(site.file)]
    assert TEXT.encode() in site.file.read_bytes()
    assert site.file.read_bytes().endswith(b"-->\n" + content)
    assert stat.S_IMODE(site.file.stat().st_mode) == mode
    assert os.listdir(site.work) == ["AGENTS.md"]
    assert lease.release() == lease.release() == []
    assert site.snapshot() == before
    assert site.leftovers() == []


def test_bom_stays_first_and_line_endings_stay_uniform(site):
    site.write(content=BOM_UTF8 + b"one\r\ntwo\r\n")
    before = site.snapshot()
    lease = site.project()
    during = site.file.read_bytes()
    assert during.startswith(BOM_UTF8 + b"<!--") and during.endswith(b"-->\r\none\r\ntwo\r\n")
    assert during.count(b"\n") == during.count(b"\r\n")
    assert lease.release() == []
    assert site.snapshot() == before


def test_block_is_the_same_from_run_to_run(site):
    seen = set()
    for _ in range(2):
        lease = site.project()
        seen.add(site.file.read_bytes())
        lease.release()
    assert len(seen) == 1


def test_original_that_already_holds_our_block_keeps_it(site):
    lease = site.project()
    committed = site.file.read_bytes()
    lease.release()
    site.write(content=committed)
    before = site.snapshot()
    assert site.project().release() == []
    assert site.snapshot() == before


def test_first_existing_candidate_is_leased(site):
    (site.work / "dangling.md").symlink_to("nowhere")
    site.write("second.md")
    site.write("third.md")
    candidates = ["missing.md", "dangling.md", "second.md", "third.md"]
    lease = take(str(site.state), str(site.work), [("default.md", candidates, TEXT)], "")
    assert lease.paths == [str(site.work / "second.md")]
    assert lease.release() == []


def test_only_new_and_empty_folders_are_removed(site):
    (site.work / "old").mkdir()
    lease = site.project("old/a/b/RULES.md", "used/RULES.md")
    site.write("used/theirs")
    assert lease.release() == []
    assert sorted(site.snapshot()) == ["old", "used", "used/theirs"]


@pytest.mark.parametrize(("target", "text"), [("real.md", ORIGINAL), ("nowhere", b""), ("AGENTS.md", b"")])
def test_symlink_is_replaced_and_put_back(site, target, text):
    real = site.write("real.md")
    site.file.symlink_to(target)
    before = site.snapshot()
    lease = site.project()
    assert not site.file.is_symlink()
    assert site.file.read_bytes().endswith(b"-->\n" + text)
    assert real.read_bytes() == ORIGINAL
    assert lease.release() == []
    assert site.snapshot() == before


def test_hard_link_is_not_written_through_and_is_joined_again(site):
    other = site.root / "other"
    os.link(site.write(), other)
    lease = site.project()
    assert other.read_bytes() == ORIGINAL
    assert lease.release() == []
    assert site.file.samefile(other) and other.stat().st_nlink == 2


def test_extended_attributes_come_back(site):
    try:
        os.setxattr(site.write(), "user.colour", b"\xffblue")
    except (AttributeError, OSError):
        pytest.skip("no extended attributes here")
    site.project().release()
    assert os.getxattr(site.file, "user.colour") == b"\xffblue"


@needs_root
def test_root_keeps_the_owner(site):
    os.chown(site.write(), NOBODY, NOBODY)
    (site.work / "link.md").symlink_to("AGENTS.md")
    os.lchown(site.work / "link.md", NOBODY, NOBODY)
    before = site.snapshot()
    lease = site.project("AGENTS.md", "link.md")
    assert site.file.stat().st_uid == NOBODY
    assert lease.release() == []
    assert site.snapshot() == before


def test_ordinary_user_with_read_only_file_then_read_only_workdir(site):
    site.project().release()  # Loads the code while it can still be read.

    def user():
        if os.geteuid() == 0:
            os.setgid(NOBODY)
            os.setuid(NOBODY)
        with tempfile.TemporaryDirectory(dir="/tmp") as root:
            own = Site(root)
            own.write(mode=0o444)
            before = own.snapshot()
            assert own.project().release() == []
            own.work.chmod(0o555)
            assert own.share().release() == []
            with pytest.raises(PermissionError):
                own.project()
            assert (own.snapshot(), own.leftovers()) == (before, [])

    assert wait(spawn(user)) == 0


@pytest.mark.parametrize("umask", [0o000, 0o277])
def test_state_is_private_whatever_the_umask(site, umask):
    site.write(mode=0o666)
    previous = os.umask(umask)
    try:
        first = site.project()
        site.file.write_bytes(b"rewritten")
        first.release()
        second = site.project()
    finally:
        os.umask(previous)
    modes = {(path.is_dir(), path.stat().st_mode & 0o777) for path in [site.state, *site.state.rglob("*")]}
    assert site.kept() and modes == {(True, 0o700), (False, 0o600)}
    second.release()


@pytest.mark.parametrize(
    "name",
    [
        "folder",
        "to-folder",
        "fifo",
        "huge",
        "../x",
        "/x",
        "out/x",
        "out/new/x",
        "AGENTS.md/x",
        "",
        "a\0",
        "ok",
    ],
)
def test_what_cannot_be_leased_is_refused_with_nothing_changed(site, name):
    site.write()
    (site.work / "folder").mkdir()
    (site.work / "to-folder").symlink_to("folder")
    (site.root / "outside").mkdir()
    (site.work / "out").symlink_to("../outside")
    os.mkfifo(site.work / "fifo")
    if name == "huge":
        os.truncate(site.write("huge"), 8 * 1024 * 1024)
    before = site.snapshot()
    with pytest.raises(LeaseConflict, match="cannot lease"):
        site.project("ok", name)
    assert site.snapshot() == before
    assert site.leftovers() == os.listdir(site.root / "outside") == []


def test_symlinked_folder_inside_the_workdir_is_followed(site):
    (site.work / "real").mkdir()
    (site.work / "alias").symlink_to("real")
    lease = site.project("alias/RULES.md")
    assert lease.paths == [str(site.work / "real/RULES.md")]
    assert lease.release() == os.listdir(site.work / "real") == []
