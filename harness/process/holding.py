"""Lending files for a command that someone else will execute."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from pathlib import Path

from harness.contract.command import CommandFile
from harness.contract.errors import HarnessError
from harness.process.launch import Launch
from harness.process.owned import OwnedProcess
from harness.process.steps import drive

# A hold that its owner forgets must last as long as the owner, not until the next garbage collection.
_LIVE_HOLDS: set[Hold] = set()


class Hold:
    """A childless keeper. It gives the files back on `release`, or when this process dies."""

    def __init__(self, *, workdir: Path | None, files: Sequence[CommandFile], scratch: Path | None) -> None:
        """With a `workdir`, take its lease. Raises `instruction-conflict` or `launch-failed`."""
        launch = Launch(argv=(), cwd=workdir or Path("/"), leases_cwd=bool(workdir), files=files, scratch=scratch)
        self._process = start_holding(launch)
        self._lock = threading.Lock()
        self.link = self._process.link
        _LIVE_HOLDS.add(self)

    def release(self) -> list[str]:
        """Give everything back. Returns, the first time only, what could not be."""
        with self._lock:
            if self not in _LIVE_HOLDS:
                return []
            _LIVE_HOLDS.discard(self)
            drive(self._process.close())
        return (self.link.report or {}).get("conflicts", [])


def start_holding(launch: Launch) -> OwnedProcess:
    """Start a keeper with no command. Raises `instruction-conflict` or `launch-failed`."""
    process = OwnedProcess(launch)
    try:
        drive(process.start())
        if not process.link.has_started:
            raise HarnessError("launch-failed", f"cannot prepare: {process.outcome().launch_error}")
    except BaseException:
        drive(process.close())
        raise
    return process
