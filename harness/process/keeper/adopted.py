"""A tree held by a Linux child subreaper: whatever detaches is reparented to us, so nothing can leave it."""

from __future__ import annotations

import os
import signal
import sys
from collections.abc import Callable, Collection
from contextlib import suppress

from . import procfs
from .tree import Member, Tree

_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36
_PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")
_prctl: Callable[..., int] | None = None


def become_subreaper() -> bool:
    """Whether this process now adopts its orphaned descendants. A fork does not inherit that."""
    global _prctl
    if _prctl is None:
        if sys.platform != "linux" or not os.path.exists(f"/proc/{os.getpid()}/stat"):
            return False
        import ctypes

        _prctl = ctypes.CDLL(None).prctl
        _prctl.argtypes = [ctypes.c_int, *[ctypes.c_ulong] * 4]
    return _prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0


def signal_on_parent_death(number: int) -> None:
    """For a subreaper."""
    assert _prctl is not None
    _prctl(_PR_SET_PDEATHSIG, number, 0, 0, 0)


class AdoptedTree(Tree):
    """Every descendant of this process, except below the children in `sparing`."""

    containment = "subreaper"

    def __init__(self, sparing: Collection[int] = ()) -> None:
        super().__init__()
        self._sparing = sparing
        self._has_children = True

    def members(self) -> list[Member]:
        children_of = children_lookup()
        found = [child for child in map(_read, self._children(children_of)) if child]
        for parent in found:  # Grows as it is walked.
            children = [child for child in map(_read, children_of(parent.pid)) if child]
            if _is_same_process(parent):
                found += (child for child in children if child.parent == parent.pid)
        return found

    def is_empty(self) -> bool:
        self._reap()
        return not self._has_children

    def send(self, member: Member, signals: Collection[int]) -> None:
        try:
            pidfd = os.pidfd_open(member.pid)
        except (AttributeError, OSError):  # It is gone, or this is not Linux 5.3 and the check below must do.
            pidfd = None
        with suppress(ProcessLookupError, PermissionError):
            for number in signals if _is_same_process(member) else ():
                os.kill(member.pid, number) if pidfd is None else signal.pidfd_send_signal(pidfd, number)
        if pidfd is not None:
            os.close(pidfd)

    @staticmethod
    def is_stopped(pid: int) -> bool:
        return _stat(pid)[:1] == [b"T"]

    def _kill_round(self) -> None:
        super()._kill_round()
        self.kill_groups()

    def kill_groups(self) -> None:
        # A process that forks and exits in a loop outruns any list of pids, but not a signal to its group.
        # A child that we have not reaped, even a dead one, keeps its own id and its group's from being reused.
        for child in self.children():
            with suppress(ProcessLookupError, PermissionError):
                group = os.getpgid(child)
                os.killpg(group, signal.SIGKILL) if _is_all_ours(group, child) else os.kill(child, signal.SIGKILL)

    def children(self) -> list[int]:
        return self._children(children_lookup())

    def _children(self, children_of: Callable[[int], list[int]]) -> list[int]:
        return [child for child in children_of(os.getpid()) if child not in self._sparing]

    def _reap(self) -> None:
        if self._sparing:  # Those are someone else's to reap, so `wait` cannot tell us when we are done.
            children = self.children()
            self._has_children = bool(children)
            for child in children:
                os.waitpid(child, os.WNOHANG)
            return
        try:
            while self._collect(-1):
                continue
        except ChildProcessError:
            self._has_children = False


def _is_all_ours(group: int, child: int) -> bool:
    """In a session that we do not lead, a child may have joined the group of the caller, or of the user's shell."""
    return group != os.getpgrp() and (os.getsid(child) != os.getsid(0) or os.getsid(0) == os.getpid())


def _stat(pid: int) -> list[bytes]:
    """The fields of proc_pid_stat(5) from the third on, or none if the process is gone."""
    return _read_file(f"{pid}/stat").rpartition(b")")[2].split()


def _read(pid: int) -> Member | None:
    fields = _stat(pid)
    # A process whose first thread has exited shows as a zombie while its other threads run on.
    if not fields or (fields[0] == b"Z" and fields[17] == b"1"):
        return None
    rss_bytes = int(fields[21]) * _PAGE_BYTES
    return Member(pid, born=int(fields[19]), parent=int(fields[1]), rss_bytes=rss_bytes, is_stopped=fields[0] == b"T")


def _is_same_process(member: Member) -> bool:
    now = _read(member.pid)
    return now is not None and now.born == member.born


def children_lookup() -> Callable[[int], list[int]]:
    if os.path.exists("/proc/thread-self/children"):
        return _listed_children
    children: dict[int, list[int]] = {}  # A kernel built without those lists: read every process once.
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        if fields := _stat(pid):
            children.setdefault(int(fields[1]), []).append(pid)
    return lambda parent: children.get(parent, [])


def _listed_children(pid: int) -> list[int]:
    try:
        threads = os.listdir(f"/proc/{pid}/task")
    except OSError:
        return []
    return [int(child) for thread in threads for child in _read_file(f"{pid}/task/{thread}/children").split()]


def _read_file(path: str) -> bytes:
    with suppress(OSError):  # No fault in reading one process may end the keeper.
        return procfs.read(path)
    return b""
