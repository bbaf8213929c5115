"""A tree without a subreaper, as on macOS. Four times a second, each new process is checked for a tie to the run:

    its parent        is a member
    its session       is the keeper's, or was started by a member
    its environment   has the run's mark. macOS hides the environment of its own programs, such as `sh` and `sleep`.
    a descriptor      is the run's mark file. A parent may close it, as Node does on macOS and Python everywhere.

A process escapes if it has lost all four between two looks. It is never signalled on a guess, but `suspects` names it
if it looks like ours.
"""

from __future__ import annotations

import fcntl
import os
import time
from collections.abc import Collection
from contextlib import suppress

import psutil

from . import scratch
from .locks import Lock
from .tree import Member, Tree
from .wire import MARK_VARIABLE

# The highest that POSIX promises, and above those that shell scripts use.
_LOWEST_MARK_DESCRIPTOR = 19
# An environment reads as empty for a moment while a process execs, so one such look settles nothing.
_EXEC_SECONDS = 1
# On macOS, psutil raises RuntimeError for some processes that are just ending.
_UNREADABLE = (psutil.Error, OSError, RuntimeError)


class TrackedTree(Tree):
    containment = "tracking"
    poll_seconds = 0.25

    def __init__(self, mark: str, session: int | None = None) -> None:
        """`session` must be this process's own, so that its id cannot come to mean another."""
        super().__init__()
        self._mark = mark
        self._mark_file = os.path.join(f"{scratch.SCRATCH_PREFIX}{mark}", "mark")
        self._mark_folder: Lock | None = None
        self._own_session = session
        self._sessions: set[int] = set()
        self._last_seen_sessions: set[int] = set()
        self._known: dict[int, psutil.Process] = {}
        # Pids are handed out in turn, so one that is there at two looks in a row is taken for the same process.
        self._unrelated: set[int] = set()
        self._unreadable_since: dict[int, float] = {}
        self._next_look = 0.0

    def prepare(self, temporary_folder: str) -> None:
        self._unrelated = set(psutil.pids())
        path = os.path.join(temporary_folder, self._mark_file)
        with suppress(OSError):  # The other ties must do.
            self._mark_folder = scratch.create(os.path.dirname(path), [(path, "")])
            with open(path, "rb") as file:
                os.chmod(path, 0)  # So that no backup or search opens it, and is taken for a member.
                fcntl.fcntl(file, fcntl.F_DUPFD, _LOWEST_MARK_DESCRIPTOR)  # This copy is inherited.

    def close(self) -> None:
        if self._mark_folder is not None:
            self._mark_folder.remove_if_unused(scratch.remove)

    def refresh(self) -> None:
        self._reap()
        if time.monotonic() >= self._next_look:
            self.members()

    def members(self) -> list[Member]:
        self._next_look = time.monotonic() + self.poll_seconds
        pids = set(psutil.pids()) - {0, os.getpid()}
        self._unrelated &= pids
        self._unreadable_since = {pid: since for pid, since in self._unreadable_since.items() if pid in pids}
        found, known, sessions = {}, {}, set()
        for member, process, session in _read_oldest_first(pids - self._unrelated):
            is_related = member.parent in found or session in self._sessions or session == self._own_session
            if is_related or self._known.get(member.pid) == process or self._is_marked(process):
                found[member.pid], known[member.pid] = member, process
                if session == member.pid:
                    self._sessions.add(session)
                sessions.add(session)
        self._known = known
        # The id of an empty session can be reused. One look is no proof: a member can fork and exit in its course.
        self._sessions &= sessions | self._last_seen_sessions
        self._last_seen_sessions = sessions
        return list(found.values())

    def is_empty(self) -> bool:
        # Two looks, since a member can fork and exit in the course of one.
        is_empty = not self.members() and not self.members()
        self._reap()
        return is_empty and (self.leader is None or self.leader_status is not None)

    def suspects(self, workdir: str) -> list[str]:
        names, below = [], os.path.realpath(workdir) + os.sep
        for pid in sorted(self._unreadable_since):
            with suppress(*_UNREADABLE):
                process = psutil.Process(pid)
                if process.ppid() == 1 and (process.cwd() + os.sep).startswith(below):
                    names.append(f"{pid} ({process.name()})")
        return names

    def send(self, member: Member, signals: Collection[int]) -> None:
        with suppress(psutil.Error, KeyError):
            for number in signals:
                self._known[member.pid].send_signal(number)  # psutil refuses if the pid has been reused.

    @staticmethod
    def is_stopped(pid: int) -> bool:
        with suppress(psutil.Error):
            return psutil.Process(pid).status() == psutil.STATUS_STOPPED
        return False

    def _is_marked(self, process: psutil.Process) -> bool:
        if process.pid == self.leader and self.leader_status is None:  # Not yet reaped, so the pid is still its own.
            return True
        environment = {}
        with suppress(*_UNREADABLE):
            environment = process.environ()
        if self._mark in environment.get(MARK_VARIABLE, "") or self._has_mark_file(process):
            return True
        now = time.monotonic()
        if environment or now - self._unreadable_since.setdefault(process.pid, now) > _EXEC_SECONDS:
            self._unrelated.add(process.pid)
        return False

    def _has_mark_file(self, process: psutil.Process) -> bool:
        """The number counts too, since root can open any file."""
        with suppress(*_UNREADABLE):
            files = process.open_files()
            return any(file.fd >= _LOWEST_MARK_DESCRIPTOR and file.path.endswith(self._mark_file) for file in files)
        return False


def _read_oldest_first(pids: set[int]) -> list[tuple[Member, psutil.Process, int]]:
    """Those that are alive, each with its session."""
    living = []
    for pid in pids:
        with suppress(*_UNREADABLE):
            process, rss_bytes = psutil.Process(pid), 0
            with process.oneshot():
                if (status := process.status()) == psutil.STATUS_ZOMBIE:
                    continue
                with suppress(psutil.AccessDenied):  # Another user's, on macOS.
                    rss_bytes = process.memory_info().rss
                member = Member(pid, process.create_time(), process.ppid(), rss_bytes, status == psutil.STATUS_STOPPED)
            living.append((member, process, os.getsid(pid)))
    return sorted(living, key=lambda entry: (entry[0].born, entry[0].pid))
