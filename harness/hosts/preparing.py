"""Preparing a command for a host in another process. The lease outlives this one, and a token addresses it."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import psutil

from harness.contract.checks import check_fields, invalid
from harness.contract.command import Command
from harness.contract.data import from_data
from harness.contract.spec import AgentOptions
from harness.process.keeper.scratch import SCRATCH_PREFIX
from harness.process.steps import drive
from harness.scope.scope import Scope


def prepare_for_host(command: Command, host_pid: int) -> tuple[str, Command]:
    """The token for `release_hold`, and the command to execute. The files go back by themselves if the host dies."""
    if not 0 < host_pid < 1 << 31 or not psutil.pid_exists(host_pid):
        invalid("--host-pid", f"there is no process {host_pid}")
    with Scope(AgentOptions(), "external") as scope:
        return drive(scope.hand_over(command, host_pid))


def command_from_data(data: Mapping[str, Any]) -> Command:
    """What `Command.to_dict()` gave."""
    check_fields(command := from_data("command", Command, data), "command.")
    _check_places(command)
    return command


def _check_places(command: Command) -> None:
    """The scratch folder is removed whole afterwards, and files are made nowhere but in it and in the workdir."""
    for name, path in {"cwd": command.cwd, "scratch": command.scratch}.items():
        if path is not None and not path.is_absolute():
            invalid(f"command.{name}", f"{path} is not an absolute path")
    if command.scratch is not None and not command.scratch.name.startswith(SCRATCH_PREFIX):
        invalid("command.scratch", f"its name must begin with {SCRATCH_PREFIX}")
    for file in command.files:
        folder = command.cwd if file.projected else command.scratch
        for path in (file.path, *(command.cwd / name for name in file.candidates)):
            if folder not in Path(os.path.normpath(path)).parents:
                invalid("command.files", f"{path} is outside the command's {'cwd' if file.projected else 'scratch'}")
