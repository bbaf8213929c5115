"""What becomes of a leased file that the agent changed, at a release and at a recovery alike."""

import os
import shutil
import stat

import pytest

from tests.process.lease.support import ORIGINAL, append


@pytest.fixture(params=["release", "recover"])
def lend(request, site):
    """Projects, and returns the function that ends the lease and gives its conflicts."""

    def begin(*names):
        if request.param == "release":
            return site.project(*names).release
        site.abandon(*names)
        return lambda: [message for recovery in site.recover() for message in recovery.conflicts]

    yield begin
    assert site.leftovers() == []


def assert_names_both(conflicts, site, kept_content):
    [(path, content)] = site.kept().items()
    [message] = conflicts
    assert content == kept_content
    assert path in message and str(site.file) in message


def test_edit_around_the_block_is_kept(site, lend):
    site.write()
    end = lend()
    site.file.write_bytes(b"top\n" + site.file.read_bytes().replace(b"tabs", b"spaces"))
    site.file.chmod(0o600)
    assert end() == []
    assert site.file.read_bytes() == b"top\n# Rules\nUse spaces.\n"
    assert stat.S_IMODE(site.file.stat().st_mode) == 0o600


def test_converted_line_endings_leave_the_block_intact(site, lend):
    site.write()
    end = lend()
    site.file.write_bytes(site.file.read_bytes().replace(b"\n", b"\r\n"))
    assert end() == []
    assert site.file.read_bytes() == ORIGINAL.replace(b"\n", b"\r\n")


@pytest.mark.parametrize(
    ("change", "left"),
    [
        (lambda path: append(path, b"learned\n"), [b"learned\n"]),
        (lambda path: append(path, b"\n"), []),
        (lambda path: path.write_bytes(b"all mine"), [b"all mine"]),
        (lambda path: path.unlink(), []),
    ],
)
def test_file_we_created_keeps_only_what_the_agent_wrote(site, lend, change, left):
    end = lend()
    change(site.file)
    assert end() == []
    assert [path.read_bytes() for path in site.work.iterdir()] == left


def test_file_that_the_agent_restored_gets_its_mode_and_time_back(site, lend):
    site.write()
    before = site.snapshot()
    end = lend()
    site.file.unlink()
    site.file.write_bytes(ORIGINAL)
    assert end() == []
    assert site.snapshot() == before


@pytest.mark.parametrize("existed", [True, False])
@pytest.mark.parametrize(
    "damage",
    [
        lambda content: content.replace(b"haiku", b"prose"),
        lambda content: b"".join(line for line in content.splitlines(True) if b"<!--" not in line),
    ],
)
def test_damaged_block_leaves_the_workdir(site, lend, damage, existed):
    if existed:
        site.write()
    before = site.snapshot()
    end = lend()
    edited = damage(site.file.read_bytes())
    site.file.write_bytes(edited)
    assert_names_both(end(), site, edited)
    assert site.snapshot() == before


def test_second_copy_of_the_block_leaves_the_workdir(site, lend):
    site.write()
    end = lend()
    projected = site.file.read_bytes()
    append(site.file, projected)
    assert_names_both(end(), site, ORIGINAL + projected)
    assert site.file.read_bytes() == ORIGINAL


@pytest.mark.parametrize(
    "replace",
    [
        lambda path: None,
        lambda path: path.write_bytes(b"all mine"),
        lambda path: path.mkdir(),
        lambda path: path.symlink_to("elsewhere"),
        os.mkfifo,
    ],
)
def test_replacement_with_nothing_of_ours_stays(site, lend, replace):
    site.write()
    end = lend()
    site.file.unlink()
    replace(site.file)
    replaced = site.snapshot()
    assert_names_both(end(), site, ORIGINAL)
    assert site.snapshot() == replaced


def test_edit_to_a_symlinks_stand_in_is_set_aside(site, lend):
    site.file.symlink_to(site.write("real.md").name)
    before = site.snapshot()
    end = lend()
    append(site.file, b"learned\n")
    assert_names_both(end(), site, ORIGINAL + b"learned\n")
    assert site.snapshot() == before


def test_folder_swapped_for_a_symlink_is_not_followed(site, lend):
    (site.work / "rules").mkdir()
    site.file = site.write("rules/AGENTS.md")
    end = lend("rules/AGENTS.md")
    outside = (site.work / "rules").rename(site.root / "outside")
    (site.work / "rules").symlink_to(outside)
    moved = (outside / "AGENTS.md").read_bytes()
    assert_names_both(end(), site, ORIGINAL)
    assert (outside / "AGENTS.md").read_bytes() == moved


def test_deleted_workdir_is_not_made_again(site, lend):
    site.write()
    end = lend()
    shutil.rmtree(site.work)
    assert_names_both(end(), site, ORIGINAL)
    assert not site.work.exists()


def test_new_workdir_at_the_same_path_is_left_alone(site, lend):
    site.write()
    end = lend()
    shutil.rmtree(site.work)
    site.work.mkdir()
    site.write(content=b"another project\n")
    other = site.snapshot()
    assert_names_both(end(), site, ORIGINAL)
    assert site.snapshot() == other


def test_renamed_workdir_is_followed(site, lend):
    site.write()
    before = site.snapshot()
    end = lend()
    site.work = site.work.rename(site.root / "renamed")
    assert end() == []
    assert site.snapshot() == before
