"""Who is let into a workdir, and what it costs."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from harness.process import keeper
from harness.process.keeper.lease import LeaseConflict, take
from tests.process.lease.support import ORIGINAL, Site, held_elsewhere, spawn, wait


def test_sharers_admit_sharers_but_no_projection(site):
    with held_elsewhere(site.share):
        site.share().release()
        with pytest.raises(LeaseConflict, match="in use by another run"):
            site.project()
        assert site.snapshot() == {}
    assert site.project().release() == site.leftovers() == []


def test_projection_admits_nobody_by_any_path_and_is_named(site):
    alias = site.root / "alias"
    alias.symlink_to(site.work)
    with held_elsewhere(site.project) as (pid, _):
        for attempt in (site.share, site.project, lambda: take(str(site.state), str(alias), [], "")):
            with pytest.raises(LeaseConflict, match=f"process {pid}, in AGENTS.md"):
                attempt()


def test_token_admits_only_nested_runs_that_project_nothing(site):
    with held_elsewhere(site.project) as (_, token):
        projected = site.snapshot()
        nested = site.share(token)
        assert site.share(nested.token).release() == nested.release() == []
        with pytest.raises(LeaseConflict):
            site.project(inherited=token)
        assert site.snapshot() == projected


def test_tokens_are_carried_through_other_workdirs(site):
    other = Site(site.root / "other", site.state)
    with held_elsewhere(site.project) as (_, outer):
        inner = other.project(inherited=outer)
        assert site.share(inner.token).release() == other.share(inner.token).release() == []
        with pytest.raises(LeaseConflict):
            other.share(outer)
        inner.release()


def test_stale_token_admits_nobody(site):
    with held_elsewhere(site.project) as (_, stale):
        pass
    ordinary = site.share(stale)
    assert ordinary.notes and site.snapshot() == {}
    ordinary.release()
    with held_elsewhere(site.project), pytest.raises(LeaseConflict):
        site.share(stale)


def test_lock_files_do_not_pile_up(site):
    for number in range(10_000):
        workdir = f"{site.work}/{number}"
        os.mkdir(workdir)
        take(str(site.state), workdir, [], "").release()
    assert site.leftovers() == []


def test_sharers_never_clash_even_over_an_abandoned_lease(site):
    site.write()
    site.abandon()
    start, go = os.pipe()

    def sharer():
        os.read(start, 1)
        for _ in range(100):
            lease = site.share()
            assert site.file.read_bytes() == ORIGINAL
            lease.release()

    def recoverer():
        os.read(start, 1)
        for _ in range(200):
            assert not any(recovery.conflicts for recovery in site.recover())

    pids = [spawn(job) for job in [sharer] * 10 + [recoverer] * 2]
    os.write(go, b"x" * len(pids))
    assert [wait(pid) for pid in pids] == [0] * len(pids)
    assert site.leftovers() == []
    os.close(start)
    os.close(go)


def test_recovery_never_makes_a_projection_clash(site):
    site.write()
    done = site.root / "done"

    def recoverer():
        while not done.exists():
            assert site.recover() == []

    pid = spawn(recoverer)
    try:
        for _ in range(150):
            assert site.project().release() == []
    finally:
        done.touch()
        assert wait(pid) == 0


def test_contending_runs_never_see_each_others_instructions(site):
    site.write()
    before = site.snapshot()

    def contender(text):
        admitted = 0
        while admitted < 25:
            try:
                lease = site.project(text=text) if text else site.share()
            except LeaseConflict:
                continue
            admitted += 1
            lines = site.file.read_text().splitlines()
            assert [line for line in lines if line.startswith("run ")] == text.splitlines()
            assert lease.release() == []

    pids = [spawn(lambda text=text: contender(text)) for text in ["run 1", "run 2", "", ""]]
    assert [wait(pid) for pid in pids] == [0] * len(pids)
    assert site.snapshot() == before


def test_shared_lease_is_light_in_an_isolated_interpreter(site):
    program = """
import os, sys
sys.path.append(sys.argv[1])
from keeper.lease import take
del os.fsync
take(*sys.argv[2:], [], "").release()
print(*sys.modules)
"""
    argv = [
        sys.executable,
        "-I",
        "-S",
        "-c",
        program,
        Path(keeper.__file__).parents[1],
        site.state,
        site.work,
    ]
    loaded = set(subprocess.check_output(argv, text=True, timeout=60).split())
    assert "keeper.lease" in loaded
    assert not loaded & {"json", "dataclasses", "pathlib", "shutil", "typing", "hashlib", "re"}
