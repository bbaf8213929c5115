"""What a job can give back only by waiting: its containers, and the files that keepers hold for it."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from pathlib import Path

from harness.contract.command import CommandFile
from harness.contract.errors import HarnessError
from harness.process.launch import Launch
from harness.process.link import KeeperLink
from harness.process.owned import OwnedProcess
from harness.process.steps import Steps


class Holdings:
    def __init__(self, parent: Holdings | None) -> None:
        self.conflicts: list[str] = []
        """After `release`: the leased files that could not be given back as they were."""
        self.interruption: str | None = None
        """After `release`: why a folder of this job, or of a child's, may have gone while it was in use."""
        self.closings: list[Callable[[], Steps[None]]] = []
        """Of containers. They come before the holders, whose folders are mounted in them."""
        self._holders: list[OwnedProcess] = []
        self._parent = parent

    def hold(self, launch: Launch) -> Steps[KeeperLink]:
        """Have a keeper with no command hold files. Raises `instruction-conflict` or `launch-failed`.

        With `launch.host_pid` they are that process's from then on, and `release` leaves them.
        """
        self._holders.append(holder := OwnedProcess(launch))
        yield from holder.start()
        if not holder.link.has_started:
            raise HarnessError("launch-failed", f"cannot prepare: {holder.outcome().launch_error}")
        if launch.host_pid is not None:
            self._holders.remove(holder)
            holder.link.close()
        return holder.link

    def hold_folder(self, folder: Path, files: Mapping[str, str]) -> Steps[None]:
        """Make a private folder. `files` has the text of each file in it, by its relative name."""
        private = [CommandFile(Path(os.path.normpath(folder / name)), text) for name, text in files.items()]
        yield from self.hold(Launch(argv=(), cwd=Path("/"), files=private, scratch=folder))

    def release(self) -> Steps[None]:
        """The latest first. One that fails, or is interrupted, does not keep the rest."""
        if self.closings or self._holders:
            try:
                yield from self.closings.pop()() if self.closings else self._dismiss(self._holders.pop())
            finally:
                yield from self.release()

    def _dismiss(self, holder: OwnedProcess) -> Steps[None]:
        yield from holder.close()
        if (report := holder.link.report) is not None:
            self.conflicts += report.get("conflicts", ())
            self._note_interruption(holder.outcome().interruption)

    def _note_interruption(self, why: str | None) -> None:
        self.interruption = self.interruption or why
        if self._parent is not None:
            self._parent._note_interruption(why)
