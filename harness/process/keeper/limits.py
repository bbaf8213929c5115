"""When a tree must be stopped: its deadlines, and its limits on memory and processes."""

from __future__ import annotations

import math
import select
from collections.abc import Callable

from .tree import Tree
from .wire import ACTIVITY_INTERVAL_SECONDS, unread_bytes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .wire import StartRequest, StopReason

_MEASURE_INTERVAL_SECONDS = 0.1


class Limits:
    """They are held here, not in the caller, so that they fire while the caller is busy or blocked.

    Time is read from `clock`, which stands still while the tree is suspended.
    """

    def __init__(self, request: StartRequest, tree: Tree, pipes: list[int], clock: Callable[[], float]) -> None:
        self._request, self._tree, self._clock = request, tree, clock
        self._wall = self._clock() + (request["timeout_seconds"] or math.inf)
        self._linger = math.inf
        self.silence = Silence(request["inactivity_seconds"] or math.inf, pipes, clock)
        self._next_measure = 0 if request["max_memory_bytes"] or request["max_processes"] else math.inf

    def set_finished(self, is_finished: bool) -> None:
        self._linger = self._clock() + self._request["linger_seconds"] if is_finished else math.inf

    def seconds_to_next_check(self) -> float:
        return min(self._wall, self._linger, self._next_measure, self.silence.next_check()) - self._clock()

    def check(self) -> tuple[StopReason, str] | None:
        request, now = self._request, self._clock()
        is_silent = self.silence.is_too_long()
        # An agent that has finished has not timed out, whichever deadline it meets while it lingers.
        if self._linger < math.inf and (is_silent or now >= min(self._linger, self._wall)):
            return "lingered", "it had finished, but did not exit"
        if now >= self._wall:
            return "wall", f"timed out after {request['timeout_seconds']:g} s"
        if is_silent:
            return "inactivity", f"printed nothing for {request['inactivity_seconds']:g} s"
        if now >= self._next_measure:
            self._next_measure = now + _MEASURE_INTERVAL_SECONDS
            return self._measure()
        return None

    def _measure(self) -> tuple[StopReason, str] | None:
        members = self._tree.members()
        used = {"max_processes": len(members), "max_memory_bytes": sum(member.rss_bytes for member in members)}
        limits = {
            "max_processes": self._request["max_processes"],
            "max_memory_bytes": self._request["max_memory_bytes"],
        }
        for name, limit in limits.items():
            if limit and used[name] > limit:
                return "over-limit", f"the process tree reached {used[name]}, over {name}={limit}"
        return None


class Silence:
    """How long the tree has printed nothing.

    Output goes straight to the caller, which says when it has read some. While it is not reading, the pipes
    tell instead: one that has grown means activity, and one that is full means that the wait is our fault.
    """

    def __init__(self, seconds: float, pipes: list[int], clock: Callable[[], float]) -> None:
        """`pipes` are the write ends of stdout and stderr and then, if `seconds` is finite, their read ends."""
        self._seconds, self._clock = seconds + ACTIVITY_INTERVAL_SECONDS, clock
        self._write_ends, self._read_ends = pipes[:2], pipes[2:]
        self._unread = [0] * len(self._read_ends)
        self._last_heard = self._clock()

    def reset(self) -> None:
        self._last_heard = self._clock()

    def next_check(self) -> float:
        return min(self._last_heard + self._seconds, self._clock() + self._seconds / 4)

    def is_too_long(self) -> bool:
        if not self._read_ends:
            return False
        unread = [unread_bytes(fd) for fd in self._read_ends]
        writable = select.select((), self._write_ends, (), 0)[1]
        if unread != self._unread or len(writable) < len(self._write_ends):
            self.reset()
        self._unread = unread
        return self._clock() >= self._last_heard + self._seconds
