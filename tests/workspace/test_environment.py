"""Nothing inherited points an agent, or a command of the user's, at another repository than the workdir's."""

import os
import subprocess
import sys

import pytest

from harness import Agent, build_command, run, run_batch, run_workflow
from harness.hosts.shell import shell_line
from harness.workspace.environment import REPOSITORY_VARIABLES
from tests.batch.support import contender, kept, plan_of, results, saved
from tests.scope.ways import MODE_OF_WAY, Ways
from tests.support.agents import FINISH
from tests.support.git import GIT, contents, git, repository
from tests.workflows.skills.support import skill_command, write_skill

SHOW = "env | grep '^GIT_.*=/elsewhere$' | sort"
SETTINGS = {"GIT_CONFIG_COUNT", "GIT_CONFIG_PARAMETERS"}


@pytest.fixture
def in_a_hook(monkeypatch):
    for name in (*REPOSITORY_VARIABLES, "GIT_SSH_COMMAND"):
        monkeypatch.setenv(name, "/elsewhere")
    return "GIT_SSH_COMMAND=/elsewhere\n"


def test_every_variable_that_git_calls_local_is_known(workdir):
    assert set(git(workdir, "rev-parse", "--local-env-vars").split()) - set(REPOSITORY_VARIABLES) == SETTINGS


@pytest.mark.parametrize("way", [way for way in MODE_OF_WAY if way not in ("prepare", "run_async", "stream")])
def test_no_agent_inherits_them(way, in_a_hook, stub, workdir, tmp_path):
    seen = getattr(Ways(stub, workdir, tmp_path, f"{SHOW} > {tmp_path}/seen", {}), way)()
    assert (seen.failure, (tmp_path / "seen").read_text()) == (None, in_a_hook)


def test_one_that_is_given_by_name_is_passed_on(in_a_hook, stub):
    result = run(stub.spec(f"{SHOW} >&2", FINISH, env={"GIT_INDEX_FILE": "/elsewhere"}))
    assert result.stderr == f"GIT_INDEX_FILE=/elsewhere\n{in_a_hook}"


def test_a_host_drops_them_although_the_command_was_planned_outside_its_hook(stub):
    line = shell_line(build_command(stub.spec(SHOW)), interactive=False)
    hook = {**os.environ, "GIT_DIR": "/elsewhere", "GIT_INDEX_FILE": "/elsewhere"}
    assert subprocess.run(line, shell=True, env=hook, capture_output=True, check=True, timeout=60).stdout == b""


def test_no_command_of_a_workflow_or_a_skill_inherits_them(in_a_hook, stub, tmp_path):
    command = f"{SHOW} >> {tmp_path}/seen"

    async def main(ctx):
        await ctx.run_command(command)

    assert run_workflow(main, stub.spec(FINISH, agent=Agent("Work."))).ok
    write_skill(tmp_path / "skill", f"ctx.run_command('show', {command!r})")
    assert skill_command("run", tmp_path / "skill").status == 0
    assert (tmp_path / "seen").read_text() == in_a_hook * 2


def test_a_batch_that_a_hook_starts_in_a_linked_worktree_commits_only_in_its_copy(stub, tmp_path):
    main, linked, out = repository(tmp_path / "main"), tmp_path / "linked", tmp_path / "out"
    git(main, "worktree", "add", linked)
    commit = f"git add --all && {GIT} commit --quiet --allow-empty --no-verify -m theirs"
    agent = contender(stub, "rm file", commit, FINISH)
    plan = plan_of(agent, workdir=linked, setup=commit, check=f"{commit} && [ $(git rev-list --count HEAD) = 4 ]")
    hook = main / ".git/hooks/pre-commit"
    hook.write_text(f"#!/bin/sh\nexec {sys.executable} -m harness batch {saved(plan, tmp_path)} --out {out}\n")
    hook.chmod(0o755)
    (linked / "file").write_text("mine\n")

    subprocess.run(f"{GIT} commit --all -m mine", shell=True, cwd=linked, check=True, timeout=100)

    assert git(linked, "log", "--format=%s").split() == ["mine", "first"]
    assert (git(linked, "show", "HEAD:file"), git(linked, "status", "--short")) == ("mine\n", "")
    [line] = results(out)
    assert line["passed"] and kept(out, line, "diff.patch").endswith("-mine\n")


def test_a_copy_is_no_part_of_a_repository_that_holds_the_temporary_folder(stub, tmp_path, monkeypatch):
    (temporary := repository(tmp_path / "home") / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(temporary))
    before = contents(tmp_path / "home/.git")
    plan = plan_of(contender(stub, "touch new; git add --all", FINISH), check="! git rev-parse --git-dir")
    assert run_batch(plan, tmp_path / "out").passed == 1
    assert contents(tmp_path / "home/.git") == before
