import os

import pytest

from harness.workspace.copying import copy_workdir
from tests.support.git import contents, git, repository

REF_FORMATS = [
    pytest.param([], id="files"),
    pytest.param(["--ref-format=reftable"], id="reftable", marks=pytest.mark.real),
]


def test_no_link_in_a_copy_writes_to_what_the_original_sees(tmp_path, workdir):
    (shared := tmp_path / "shared").mkdir()
    for file in (workdir / "file", shared / "data", tmp_path / "single"):
        file.write_text("old")
    links = {"absolute": workdir / "file", "round": "../work/file", "plain": "file", "dangling": workdir / "new"}
    links |= {"outside": "../single", "folder": shared, "python": "/bin/sh"}
    for name, target in links.items():
        (workdir / name).symlink_to(target)
    (shared / "back").symlink_to(workdir / "file")
    os.mkfifo(workdir / "pipe")
    before = contents(workdir) | contents(shared)
    copy_workdir(workdir, copy := tmp_path / "copy", without=())
    for name in ("absolute", "round", "plain", "dangling", "outside", "folder/data", "folder/back"):
        with open(copy / name, "a") as file:
            file.write("+")
    assert contents(workdir) | contents(shared) == before
    assert ((copy / "file").read_text(), (copy / "python").is_symlink()) == ("old++++", True)


def test_a_link_to_a_folder_above_the_workdir_is_refused(tmp_path, workdir):
    (workdir / "up").symlink_to("..")
    with pytest.raises(OSError, match="a folder that contains it"):
        copy_workdir(workdir, tmp_path / "copy", without=())


@pytest.mark.parametrize("kind", ["worktree", "submodule", "configured"])
def test_git_in_a_copy_leaves_the_original_repository_alone(tmp_path, kind):
    (originals := tmp_path / "originals").mkdir()
    main, original = repository(originals / "main"), originals / "main" / "part"
    if kind == "worktree":
        git(main, "worktree", "add", original)
    elif kind == "submodule":
        git(main, "submodule", "add", repository(originals / "library"), "part")
    else:
        git(repository(original), "config", "core.worktree", original)
    before = contents(originals)
    copy_workdir(original, copy := tmp_path / "copy", without=())
    assert git(copy, "status", "--short") == ""
    (copy / "file").write_text("new\n")
    git(copy, "commit", "--all", "-m", "second")
    assert git(copy, "log", "--format=%s").split() == ["second", "first"]
    assert contents(originals) == before


def view(folder):
    """All that a user of git would notice, but for the reflogs."""
    refs = git(folder, "for-each-ref", "--format=%(refname) %(objectname) %(symref)")
    head, advice = git(folder, "status", "--porcelain=v2", "--branch"), git(folder, "status").partition("\n")[2]
    return refs, head, advice, git(folder, "diff", "--cached"), git(folder, "log", check=False)


def leave_unfinished(folder, operation):
    (folder / "file").write_text(f"{folder.name}\n")
    git(folder, "commit", "--all", "-m", "ours")
    git(folder, operation, "theirs", check=False)
    assert "both modified" in git(folder, "status")


@pytest.fixture(params=REF_FORMATS)
def main(request, tmp_path):
    main = repository(tmp_path / "main", *request.param)
    git(main, "checkout", "-b", "theirs")
    (main / "file").write_text("theirs\n")
    git(main, "commit", "--all", "-m", "theirs")
    git(main, "checkout", "main")
    git(main, "tag", "--annotate", "v1", "-m", "One")
    git(main, "remote", "add", "origin", "https://example.com/project")
    git(main, "symbolic-ref", "refs/remotes/origin/HEAD", "refs/heads/theirs")
    git(main, "worktree", "add", tmp_path / "linked")
    return main


@pytest.mark.parametrize("operation", ["merge", "cherry-pick", "rebase"])
@pytest.mark.parametrize("where", ["main", "linked"])
def test_a_copy_of_a_worktree_has_its_own_unfinished_work_and_not_the_main_checkouts(main, tmp_path, where, operation):
    leave_unfinished(tmp_path / where, operation)
    copy_workdir(tmp_path / "linked", copy := tmp_path / "copy", without=())
    assert view(copy) == view(tmp_path / "linked")


@pytest.mark.parametrize("head", [["linked"], ["--detach"], ["--orphan", "unborn"]], ids=lambda head: head[0])
def test_a_copy_of_a_worktree_stands_alone_with_its_head_index_and_settings(main, tmp_path, head):
    git(linked := tmp_path / "linked", "checkout", *head)
    (linked / "staged").write_text("new\n")
    git(linked, "add", "staged")
    git(main, "bisect", "start", "theirs")
    expected = view(linked)
    copy_workdir(linked, copy := tmp_path / "copy", without=())
    main.rename(tmp_path / "gone")
    assert view(copy) == expected
    assert git(copy, "remote", "get-url", "origin") == "https://example.com/project\n"
    git(copy, "fsck")


def test_a_worktree_of_a_bare_shallow_clone_with_sha_256_is_copied(tmp_path):
    source = repository(tmp_path / "source", "--object-format=sha256")
    git(source, "commit", "--allow-empty", "-m", "second")
    git(tmp_path, "clone", "--bare", "--depth=1", source.as_uri(), "bare")
    git(tmp_path / "bare", "worktree", "add", tmp_path / "linked")
    copy_workdir(tmp_path / "linked", copy := tmp_path / "copy", without=())
    assert view(copy) == view(tmp_path / "linked")
