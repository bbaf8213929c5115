"""A tree without a subreaper, as on macOS: found by its session, by ancestry, and by a mark in its environment.

A process escapes if it leaves the session, clears its environment and loses its parent between two looks.
"""

from __future__ import annotations

import os
import time
from collections.abc import Collection
from contextlib import suppress

import psutil

from .tree import Member, Tree
from .wire import MARK_VARIABLE


class TrackedTree(Tree):
    containment = "tracking"
    poll_seconds = 0.25

    def __init__(self, mark: str, session: int | None = None) -> None:
        """`session` must be this process's own, so that its id cannot come to mean another."""
        super().__init__()
        self._mark = mark
        self._session = session
        self._known: dict[int, psutil.Process] = {}
        self._unrelated: set[psutil.Process] = set()
        self._next_look = 0.0

    def refresh(self) -> None:
        self._reap()
        if time.monotonic() >= self._next_look:
            self.members()

    def members(self) -> list[Member]:
        self._next_look = time.monotonic() + self.poll_seconds
        seen = _living()
        self._unrelated.intersection_update(seen)
        found: dict[int, Member] = {}
        for process, member in sorted(seen.items(), key=lambda entry: (entry[1].born, entry[1].pid)):
            if member.parent in found or self._known.get(member.pid) == process or self._is_marked(process):
                found[member.pid] = member
        self._known = {process.pid: process for process in seen if process.pid in found}
        return list(found.values())

    def is_empty(self) -> bool:
        # Two looks, since a member can fork and exit in the course of one.
        is_empty = not self.members() and not self.members()
        self._reap()
        return is_empty and (self.leader is None or self.leader_status is not None)

    def send(self, member: Member, signals: Collection[int]) -> None:
        with suppress(psutil.Error, KeyError):
            for number in signals:
                self._known[member.pid].send_signal(number)  # psutil refuses if the pid has been reused.

    def is_stopped(self, pid: int) -> bool:
        with suppress(psutil.Error):
            return psutil.Process(pid).status() == psutil.STATUS_STOPPED
        return False

    def _is_marked(self, process: psutil.Process) -> bool:
        if process.pid == self.leader and self.leader_status is None:  # Not yet reaped, so the pid is still its own.
            return True
        if process in self._unrelated:
            return False
        with suppress(psutil.Error, OSError):
            if os.getsid(process.pid) == self._session:
                return True
            environment = process.environ()
            if self._mark in environment.get(MARK_VARIABLE, ""):
                return True
            if environment:  # It reads as empty for a moment while a process execs.
                self._unrelated.add(process)
        return False


def _living() -> dict[psutil.Process, Member]:
    living = {}
    for pid in set(psutil.pids()) - {0, os.getpid()}:
        with suppress(psutil.Error):
            process = psutil.Process(pid)
            with process.oneshot():
                if process.status() != psutil.STATUS_ZOMBIE:
                    living[process] = Member(
                        pid,
                        process.create_time(),
                        process.ppid(),
                        process.memory_info().rss,
                        process.status() == psutil.STATUS_STOPPED,
                    )
    return living
