"""Finding and finishing abandoned leases."""

import json
import shutil

import pytest

from harness.process.keeper.lease import LeaseConflict
from tests.process.lease.support import ORIGINAL, Site, held_elsewhere


def renumber(site, *, device=None, inode=None):
    """Make the one note look as if it was written when the workdir had other numbers."""
    [folder] = site.state.glob("notes/*")
    old_device, old_inode, rest = folder.name.split("-", 2)
    folder.rename(folder.with_name(f"{device or old_device}-{inode or old_inode}-{rest}"))


def test_recover_finishes_abandoned_leases_and_skips_live_ones(site):
    live = Site(site.root / "live", site.state)
    site.write()
    before = site.snapshot()
    site.abandon()
    with held_elsewhere(live.project):
        [recovery] = site.recover()
        assert live.file.exists()
        with pytest.raises(LeaseConflict):
            live.share()
    assert (recovery.workdir, recovery.restored, recovery.conflicts) == (str(site.work), [str(site.file)], [])
    assert site.snapshot() == before


def test_recover_creates_no_state_folder(site):
    assert site.recover() == []
    assert not site.state.exists()


@pytest.mark.parametrize("numbers", [{}, {"device": 999}, {"device": 999, "inode": 7}])
@pytest.mark.parametrize("finisher", ["share", "project", "recover"])
def test_job_is_finished_after_a_reboot(site, numbers, finisher):
    site.write()
    before = site.snapshot()
    site.abandon()
    renumber(site, **numbers)
    if finisher == "recover":
        assert site.recover()[0].restored == [str(site.file)]
    else:
        lease = getattr(site, finisher)()
        assert lease.notes == [f"{site.file} was restored after an earlier run was cut short"]
        assert lease.release() == []
    assert site.snapshot() == before
    assert site.leftovers() == []


def test_next_run_finishes_the_job_wherever_the_workdir_went(site):
    site.write()
    before = site.snapshot()
    site.abandon()
    (site.root / "far").mkdir()
    site.work = site.work.rename(site.root / "far/away")
    site.share().release()
    assert site.snapshot() == before


def test_reused_inode_does_not_disturb_its_new_owner(site):
    other = Site(site.root / "other", site.state)
    other.work = other.work.rename(site.root / "sibling")
    other.write(content=b"another project\n")
    site.write()
    site.abandon()
    shutil.rmtree(site.work)
    renumber(site, inode=other.work.stat().st_ino)
    lease = other.project()
    projected = other.snapshot()
    [recovery] = site.recover()
    assert lease.notes == recovery.restored == []
    assert other.snapshot() == projected
    assert list(site.kept().values()) == [ORIGINAL]
    assert lease.release() == []


@pytest.mark.parametrize(
    ("content", "complaint"),
    [(json.dumps({"version": 2}), "format version 2"), ("{", "damaged"), ('{"version": 1}', "damaged")],
)
def test_unreadable_note_is_left_alone_and_reported(site, content, complaint):
    site.write()
    site.abandon()
    [note] = site.state.glob("notes/*/note.json")
    note.write_text(content)
    projected = site.snapshot()
    [recovery] = site.recover()
    assert complaint in recovery.conflicts[0] and str(note) in recovery.conflicts[0]
    for attempt in (site.share, site.project):
        with pytest.raises(LeaseConflict, match=complaint):
            attempt()
    assert Site(site.root / "other", site.state).project().release() == []
    assert site.snapshot() == projected
    assert note.read_text() == content
    assert note.with_name("0.original").read_bytes() == ORIGINAL
