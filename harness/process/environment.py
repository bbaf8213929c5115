"""A child's environment, and finding its executable there."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping

from harness.contract.checks import invalid


def check_environment(field: str, additions: Mapping[str, str] | None) -> None:
    for name in additions or ():
        if not name or "=" in name:
            invalid(field, f"{name.partition('=')[0]!r} is not a variable's name: it is empty, or followed by '='")


def child_environment(additions: Mapping[str, str], *, inherit: bool, without: Collection[str] = ()) -> dict[str, str]:
    environment = dict(os.environ) if inherit else {}
    for name in without:
        environment.pop(name, None)
    return environment | dict(additions)


def search_path(environment: Mapping[str, str]) -> str:
    """The child's PATH, or the caller's if it has none."""
    return environment.get("PATH") or os.environ.get("PATH") or os.defpath


def find_executable(name: str, path: str) -> str | None:
    """Like `shutil.which`, but never in a relative folder: a repository must not get to supply the agent."""
    if os.sep in name:
        return name
    candidates = (os.path.join(folder, name) for folder in path.split(os.pathsep) if os.path.isabs(folder))
    return next((file for file in candidates if os.access(file, os.X_OK) and os.path.isfile(file)), None)
