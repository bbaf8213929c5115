"""Ending a process tree, however its members are found."""

from __future__ import annotations

import math
import os
import signal
import time
from collections import namedtuple
from collections.abc import Collection

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Literal

# `born` tells a process from a later one with the same pid.
Member = namedtuple("Member", "pid born parent rss_bytes")

# Only a process of another user, or one stuck in the kernel, outlasts SIGKILL. Waiting longer would not help.
_KILL_PATIENCE_SECONDS = 10


class Tree:
    """Every process that a run started. A subclass says how they are found and safely signalled."""

    containment: Literal["subreaper", "tracking"]
    poll_seconds = math.inf
    """How often `refresh` must be called for no member to be missed."""

    def __init__(self) -> None:
        self.signalled: set[tuple[int, float]] = set()
        self.leader: int | None = None
        self.leader_status: int | None = None
        self.leader_was_suspended = False

    def members(self) -> list[Member]:
        """The living members, parents before their children."""
        raise NotImplementedError

    def is_empty(self) -> bool:
        raise NotImplementedError

    def send(self, member: Member, signals: Collection[int]) -> None:
        """Signal a member, unless it is gone. Its pid may by now be another process's."""
        raise NotImplementedError

    def refresh(self) -> None:
        self._reap()

    def ask_to_end(self, graceful_signal: int) -> None:
        """Signal everyone the first time. Later, only new orphans: the rest may be helping their parent to tidy up."""
        members = self.members()
        asked_before = {member.pid for member in members if (member.pid, member.born) in self.signalled}
        for member in members:
            if member.pid in asked_before or member.parent in asked_before:
                asked_before.add(member.pid)
            else:
                self._signal(member, graceful_signal, signal.SIGCONT)

    def kill(self) -> list[str]:
        """SIGKILL until the tree is empty. Returns a warning if that cannot be done."""
        give_up, pause = time.monotonic() + _KILL_PATIENCE_SECONDS, 0.0005
        while not self.is_empty():
            if time.monotonic() > give_up:
                pids = ", ".join(str(member.pid) for member in self.members())
                return [f"could not end process {pids}: it belongs to another user, or is stuck in the kernel"]
            self._kill_round()
            time.sleep(pause)
            pause = min(2 * pause, 0.02)
        return []

    @property
    def leftovers(self) -> int:
        return sum(pid != self.leader for pid, _ in self.signalled)

    def _kill_round(self) -> None:
        for member in self.members():
            self._signal(member, signal.SIGKILL)

    def _signal(self, member: Member, *signals: int) -> None:
        self.signalled.add((member.pid, member.born))
        self.send(member, signals)

    def _reap(self) -> None:
        if self.leader is not None and self.leader_status is None:
            self._note(*os.waitpid(self.leader, os.WNOHANG | os.WUNTRACED))

    def _note(self, pid: int, status: int) -> None:
        """Take in what `wait` said of a child."""
        if pid != self.leader or self.leader_status is not None:
            return
        if os.WIFSTOPPED(status):
            self.leader_was_suspended = True
        else:
            self.leader_status = status
