"""A lease's block stays out of the user's repository, and so does every trace of keeping it out."""

import os
import shutil
import subprocess

import pytest

from harness import run
from tests.process.lease.support import ORIGINAL, Site
from tests.support.agents import FINISH
from tests.support.git import GIT, git, repository

COMMIT = f"{GIT} commit --quiet -m theirs"
FORCE = "git update-index --no-skip-worktree AGENTS.md || true; git add --force AGENTS.md"


def shell(site, command):
    subprocess.run(["sh", "-ec", command], cwd=site.work, check=True, timeout=60)


def git_state(folder):
    exclude = folder / git(folder, "rev-parse", "--git-path", "info/exclude").strip()
    return git(folder, "ls-files", "--stage", "-v"), exclude.exists() and exclude.read_bytes(), exclude.parent.exists()


@pytest.fixture(params=["tracked", "symlink", "untracked", "absent"])
def kind(request, site):
    if request.param == "tracked":
        site.write()
    if request.param == "symlink":
        site.file.symlink_to(site.write("RULES.md").name)
    repository(site.work, *(["--template="] if request.param == "absent" else []))
    if request.param == "untracked":
        site.write()
    return request.param


def test_a_commit_of_everything_has_only_the_agents_work(site, kind):
    before, lease = git_state(site.work), site.project()
    shell(site, f"echo new > file; git add --all; {COMMIT} --all")

    assert lease.release() == []
    assert git(site.work, "show", "--format=", "--name-status") == "M\tfile\n"
    git(site.work, "reset", "--quiet", "HEAD~", "--", "file")
    assert git_state(site.work) == before


def test_a_block_that_was_staged_by_force_is_taken_out(site, kind):
    lease = site.project()
    shell(site, FORCE)
    assert "haiku" in git(site.work, "show", ":AGENTS.md")

    assert lease.release() == []
    assert git(site.work, "status", "--short") == ("A  AGENTS.md\n" if kind == "untracked" else "")
    assert "haiku" not in git(site.work, "diff", "--cached")


def test_a_commit_that_has_the_block_is_named_and_amending_it_is_enough(site, kind):
    lease = site.project()
    shell(site, f"echo new > file; git add file; {FORCE}; {COMMIT}")
    commit = git(site.work, "rev-parse", "--short", "HEAD").strip()

    [warning] = lease.release()

    assert f"{site.file} were committed, in {commit};" in warning
    assert site.project().release() == [], "a later run is not blamed"
    git(site.work, "commit", "--amend", "--no-edit")
    assert "haiku" not in git(site.work, "log", "--patch")
    assert (git(site.work, "status", "--short"), site.file.is_symlink()) == ("", kind == "symlink")


@pytest.mark.parametrize(
    ("edit", "staged"), [("echo More. >> AGENTS.md", ORIGINAL + b"More.\n"), ("sed -i.old 2d AGENTS.md", ORIGINAL)]
)
def test_a_staged_edit_is_kept_unless_it_damaged_the_block(site, edit, staged):
    site.write()
    repository(site.work)
    lease = site.project()
    shell(site, f"{edit}; {FORCE}")
    lease.release()
    assert git(site.work, "show", ":AGENTS.md").encode() == site.file.read_bytes() == staged


@pytest.mark.parametrize("command", ["stash --include-untracked", "reset --hard", "clean -fd", "checkout -b other"])
def test_everyday_commands_work_and_leave_the_instructions_in_place(site, kind, command):
    lease = site.project()
    shell(site, f"echo new > file; {GIT} {command} --quiet")
    assert b"haiku" in site.file.read_bytes()
    assert lease.release() == []


def test_a_crash_is_recovered_from(site, kind):
    before = git_state(site.work)
    site.abandon()
    assert git_state(site.work) != before
    assert [each.conflicts for each in site.recover()] == [[]]
    assert git_state(site.work) == before


def test_a_workdir_that_is_moved_is_followed(site, kind):
    before, lease = git_state(site.work), site.project()
    moved = site.work.rename(site.root / "moved")
    assert (lease.release(), git_state(moved)) == ([], before)


def test_a_locked_index_is_left_for_a_recovery(site):
    site.write()
    before, lease = git_state(repository(site.work)), site.project()
    (lock := site.work / ".git/index.lock").touch()

    [warning] = lease.release()

    assert "index.lock" in warning and "harness recover" in warning and site.file.read_bytes() == ORIGINAL
    lock.unlink()
    site.recover()
    assert (git_state(site.work), site.leftovers()) == (before, [])


def test_the_users_own_flag_stays(site):
    site.write()
    git(repository(site.work), "update-index", "--skip-worktree", "AGENTS.md")
    before = git_state(site.work)
    assert (site.project().release(), git_state(site.work)) == ([], before)


def test_worktrees_share_an_exclude_file_and_keep_what_is_added_to_it(site):
    (exclude := repository(site.work) / ".git/info/exclude").write_text("mine")
    other = Site(site.root / "other", site.state)
    git(site.work, "worktree", "add", other.work)
    first, second = site.project(), other.project()
    shell(site, "echo theirs >> .git/info/exclude")
    first.release()
    assert git(other.work, "status", "--short") == ""
    shutil.rmtree(other.work)
    second.release()
    assert exclude.read_text() == "mine\ntheirs\n"


def test_a_workdir_may_be_a_subfolder_with_any_name_in_a_repository_with_no_commit(tmp_path):
    git(tmp_path, "init", "project")
    site = Site(tmp_path / "project/:[a] *", tmp_path / "state")
    lease = site.project("new/AGENTS.md")
    assert git(site.work, "status", "--short") == ""
    shell(site, f"git add --force .; {COMMIT}")
    assert "were committed" in lease.release()[0]
    assert git(site.work, "ls-files") == ""


def test_no_program_that_was_planted_is_run(site):
    site.write()
    repository(site.work)
    lease = site.project()
    (program := site.work / ".git/hooks/post-index-change").write_text(f"#!/bin/sh\ntouch {site.root}/ran\n")
    os.utime(site.work / "file", (1 << 31, 1 << 31))  # Git reads a file that is newer than the index to write it.
    shell(site, f"git add file; {FORCE}; echo '* filter=x' > .gitattributes")
    program.chmod(0o755)
    for key in ("core.fsmonitor", "filter.x.clean", "hook.x.command"):
        git(site.work, "config", key, program)
    git(site.work, "config", "hook.x.event", "post-index-change")

    assert lease.release() == []

    assert not (site.root / "ran").exists()
    assert "haiku" not in git(site.work, "show", ":AGENTS.md")


def test_a_broken_repository_stops_no_run(site):
    site.write()
    (repository(site.work) / ".git/index").write_text("nonsense")
    assert (site.project().release(), site.file.read_bytes()) == ([], ORIGINAL)


def test_a_run_warns_of_the_commit_whatever_its_environment(stub, workdir, monkeypatch, tmp_path):
    repository(workdir)
    monkeypatch.setenv("GIT_DIR", str(repository(tmp_path / "other") / ".git"))
    work = f"git add --all; git status --short >&2; git add --force CLAUDE.md; {COMMIT}"
    result = run(stub.spec(work, FINISH, instructions="Be brief.", instructions_via="file"))
    [warning] = result.warnings
    assert (result.ok, result.stderr) == (True, "")
    assert git(workdir, "rev-parse", "--short", "HEAD").strip() in warning
