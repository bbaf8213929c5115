"""What an agent changed, by git with a repository of our own: the workdir needs none, and its own is not consulted."""

from __future__ import annotations

import os
import threading
from pathlib import Path

from harness.process.environment import search_path
from harness.process.subprocesses import run_subprocess

# Git takes a nested repository as one opaque entry, unless the index already has a path inside it. So each gets a
# placeholder, which `add` then drops.
_ADD = """
find . -mindepth 2 -name .git -prune -exec sh -c '
    for found; do
        folder=${found%/.git}
        git update-index --add --cacheinfo 100644 e69de29bb2d1d6434b8b29ae775ad8c2e48c5391 "${folder#./}/.placeholder"
    done' sh {} +
git -c core.looseCompression=1 add --all --ignore-errors || [ $? = 1 ]
"""
_DIFF = f'before=$(git write-tree) && {{ {_ADD} }} && exec git diff --cached --binary --output="$1" "$before"'
_BYTES_AS_THEY_ARE = "* -text -eol -ident -filter -working-tree-encoding !diff\n"


class Baseline:
    """A workdir's files at one moment, less those that its `.gitignore` files name. Its methods raise `OSError`."""

    def __init__(self, workdir: Path, repository: Path, cancel: threading.Event) -> None:
        self._workdir, self._repository, self._cancel = workdir, repository, cancel
        for name in ("objects", "refs", "info"):
            (repository / name).mkdir(parents=True)
        (repository / "HEAD").write_text("ref: refs/heads/main\n")
        (repository / "info" / "attributes").write_text(_BYTES_AS_THEY_ARE)
        self._run(_ADD)

    def write_diff(self, patch: Path) -> None:
        self._run(_DIFF, patch)

    def _run(self, script: str, *arguments: Path) -> None:
        if not self._workdir.is_dir():
            raise OSError("the workdir is gone")
        outcome = run_subprocess(
            ["/bin/sh", "-c", script, "sh", *arguments],
            cwd=self._workdir,
            extra_env=git_environment() | {"GIT_DIR": str(self._repository), "GIT_WORK_TREE": str(self._workdir)},
            inherit_env=False,
            cancel=self._cancel,
        )
        if outcome.exit_code != 0:
            raise OSError(f"git failed: {outcome.launch_error or outcome.stderr.strip()[-500:] or outcome.termination}")


def git_environment() -> dict[str, str]:
    """No configuration of the user's or the system's, and so no hook or filter."""
    return {"PATH": search_path(os.environ), "GIT_CONFIG_NOSYSTEM": "1"}
