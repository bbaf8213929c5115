"""Keeping the git that an agent or a user's command runs to the workdir's own repository."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path

from harness.process.folders import temporary_folder
from harness.process.keeper.scratch import SCRATCH_PREFIX

_GIVEN_TO_HOOKS = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
REPOSITORY_VARIABLES = (
    *_GIVEN_TO_HOOKS,
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_COMMON_DIR",
    "GIT_CONFIG",
    "GIT_GRAFT_FILE",
    "GIT_IMPLICIT_WORK_TREE",
    "GIT_INTERNAL_SUPER_PREFIX",
    "GIT_NO_REPLACE_OBJECTS",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
    "GIT_QUARANTINE_PATH",
    "GIT_REPLACE_REF_BASE",
    "GIT_SHALLOW_FILE",
)
"""What `git rev-parse --local-env-vars` lists, and the variable that forbids commits under a `pre-receive` hook.

GIT_CONFIG_COUNT and GIT_CONFIG_PARAMETERS are left out, as git leaves them when it enters a submodule: they choose no
repository, and CI passes credentials and `safe.directory` in them.
"""

_CEILING = "GIT_CEILING_DIRECTORIES"


def variables_to_unset() -> list[str]:
    """Those that are set here, and always the usual ones, since a host may run the command in another environment."""
    return [name for name in REPOSITORY_VARIABLES if name in _GIVEN_TO_HOOKS or name in os.environ]


def git_ceiling(workdir: Path, environment: Mapping[str, str]) -> dict[str, str]:
    """For a copy in one of our private folders: what stops git from finding a repository that TMPDIR is in."""
    private = next((folder for folder in workdir.parents if folder.name.startswith(SCRATCH_PREFIX)), None)
    if private is None or private.parent.resolve() != temporary_folder().resolve():
        return {}
    return {_CEILING: os.pathsep.join(filter(None, (str(private), environment.get(_CEILING))))}
