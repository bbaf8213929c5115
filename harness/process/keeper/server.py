"""The fork server: one small process per caller, which gives each run a keeper and cleans up after a dead one.

Forking the caller itself would copy its memory and be unsafe with its threads; starting an interpreter for each
run would cost ten times as much. Even a fork costs milliseconds, so the server always has an idle keeper ready, and a
keeper whose tree is empty comes back for another run.

The server is a loop over four kinds of event:

    a request       The caller has sent a run's mark and descriptors. They are passed to an idle keeper, and if that
                    was the last, more are forked. From then on the caller and the keeper talk directly. Each of the
                    two handovers is acknowledged, so that its sender can try another process if this one has died.
    a return        A keeper has cleaned up, and is idle again.
    a child's end   A keeper that exits with 0 has cleaned up. For any other, the server kills what is left of its
                    tree, restores its lease, and only then tells the caller that the keeper was lost.
    a tick          See `heartbeat.py`.

It retires when the caller dies or closes the socket, or on a signal: it takes no more requests, and exits when its
last keeper has.
"""

from __future__ import annotations

import errno
import gc
import math
import os
import resource
import signal
import socket
import sys
from contextlib import ExitStack, suppress
from functools import partial

from .adopted import AdoptedTree, become_subreaper, signal_on_parent_death
from .heartbeat import WAKE_SIGNAL, Heartbeat
from .keeper import Keeper
from .settings import KeeperSettings
from .stopwatch import TICK_SECONDS
from .tree import Tree
from .waiting import HANDLED_SIGNALS, Host, Waiter
from .wire import MARK_BYTES, NEW_KEEPER, Channel, acknowledge, as_socket, failure_to_launch, hand_over

_MOST_DESCRIPTORS_PER_RUN = 8
_MOST_KEEPERS_PER_RUN = 3
_MOST_KEEPERS_KEPT = 8
_MOST_SPARES = _RUNS_PER_SPARE = 8
# Linux counts a keeper's own peak towards that of each command that it starts, so one that has grown must go.
_MOST_GROWTH_KILOBYTES = 4096


def main(caller_pid: str, *settings: str) -> None:
    """Serve the caller on the socket that is our stdin, until it has gone and so have our keepers."""
    os.chdir("/")
    os.umask(0o077)
    _close_all_except(up_to=_highest_open_fd())
    requests = as_socket(os.dup(0))
    os.dup2(1, 0)
    Server(requests, Host(int(caller_pid)), KeeperSettings(*settings)).serve()
    os._exit(0)


class Server:
    def __init__(self, requests: socket.socket, caller: Host, settings: KeeperSettings) -> None:
        self._requests: socket.socket | None = requests
        self._settings = settings
        self._waiter = Waiter(caller)
        self._is_subreaper = settings.containment != "tracking" and become_subreaper()
        # Our copy of a channel keeps the caller waiting until we have cleaned up after its dead keeper.
        self._keepers: dict[int, tuple[Channel, str]] = {}
        self._idle: dict[int, socket.socket] = {}
        """Keepers that have no run, and the way to give each one."""
        self._returning: dict[int, socket.socket] = {}
        """The same for those that have a run, and may come back."""
        self._heartbeat, self._next_tick = Heartbeat(), 0.0
        self._highest_fd = _highest_open_fd()
        self._waiter.watch(requests.fileno())
        if not self._is_subreaper:
            from . import tracked  # noqa: F401  (Once here, not in every keeper.)
        gc.freeze()  # Collections in a keeper would copy the pages that it shares with us.

    def serve(self) -> None:
        while self._requests is not None or self._keepers or self._idle:
            ready = self._waiter.wait(TICK_SECONDS if self._has_runs else math.inf)
            self._tick()
            self._take_back(ready)
            self._reap()
            if self._requests is None:
                continue
            must_retire = self._waiter.host_is_dead or self._waiter.stop_signal is not None
            if must_retire or (self._requests.fileno() in ready and not self._accept(self._requests)):
                self._retire(self._requests)

    @property
    def _has_runs(self) -> bool:
        return bool(self._keepers) and not self._waiter.host_is_dead

    def _tick(self) -> None:
        self._heartbeat.beat()
        if self._is_subreaper and self._has_runs and (now := self._heartbeat.read()) >= self._next_tick:
            self._next_tick = now + TICK_SECONDS / 2
            for pid in self._keepers if AdoptedTree.is_stopped(self._waiter.host.pid) else ():
                os.kill(pid, WAKE_SIGNAL)

    def _retire(self, requests: socket.socket) -> None:
        self._waiter.forget(requests.fileno())
        self._requests = None
        for connection in (requests, *self._idle.values(), *map(self._stop_expecting, list(self._returning))):
            connection.close()

    def _accept(self, requests: socket.socket) -> bool:
        """Give the next request to a keeper. False if the caller has closed the socket instead."""
        try:
            request, fds, flags, _ = socket.recv_fds(requests, MARK_BYTES + 1, _MOST_DESCRIPTORS_PER_RUN)
        except ConnectionError:  # It died with our last acknowledgement unread.
            return False
        acknowledge(requests)
        if not fds:
            return bool(request)
        self._highest_fd = max(self._highest_fd, *fds)
        channel, mark = Channel(as_socket(fds[0])), request[:MARK_BYTES]
        try:
            if flags & socket.MSG_CTRUNC:  # The kernel has dropped those that we had no room for.
                raise OSError(errno.EMFILE, os.strerror(errno.EMFILE))
            self._keepers[self._assign(mark, fds, is_new=request.endswith(NEW_KEEPER))] = channel, mark.decode()
        except OSError as error:
            channel.send("ended", failure_to_launch(error))
            channel.hang_up()
        for pipe in fds[1:]:
            os.close(pipe)
        if not self._idle:
            self._fork_spares()
        return True

    def _fork_spares(self) -> None:
        """Several in a row if runs are many. After each fork we copy every page that we touch, so that saves work."""
        with suppress(OSError):  # The next request meets the same fault, and reports it.
            for _ in range(min(1 + len(self._keepers) // _RUNS_PER_SPARE, _MOST_SPARES)):
                self._idle.update([self._fork()])

    def _assign(self, mark: bytes, fds: list[int], *, is_new: bool) -> int:
        """The pid of the keeper that has taken the run. One that dies before it acknowledges has done nothing."""
        for _ in range(_MOST_KEEPERS_PER_RUN):
            pid, handover = self._idle.popitem() if self._idle and not is_new else self._fork()
            with ExitStack() as closing:
                closing.enter_context(handover)
                if not hand_over(handover, mark, fds, if_slow=partial(os.kill, pid, signal.SIGCONT)):
                    continue
                if len(self._idle) + len(self._returning) < _MOST_KEEPERS_KEPT - 1:
                    self._returning[pid] = handover
                    self._waiter.watch(handover.fileno())
                    closing.pop_all()
                return pid
        raise ConnectionError("every keeper process died before it could start the command")

    def _take_back(self, ready: set[int]) -> None:
        for pid in [pid for pid, handover in self._returning.items() if handover.fileno() in ready]:
            if (handover := self._stop_expecting(pid)).recv(1):
                self._keepers.pop(pid)[0].hang_up()
                self._idle[pid] = handover
            else:
                handover.close()

    def _stop_expecting(self, pid: int) -> socket.socket:
        self._waiter.forget((handover := self._returning.pop(pid)).fileno())
        return handover

    def _fork(self) -> tuple[int, socket.socket]:
        ours, theirs = socket.socketpair()
        self._highest_fd = max(self._highest_fd, ours.fileno(), theirs.fileno())
        signal.pthread_sigmask(signal.SIG_BLOCK, HANDLED_SIGNALS)  # Until the keeper has reset its Waiter.
        try:
            with theirs:
                return os.fork() or self._become_keeper(theirs), ours
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, ())

    def _become_keeper(self, handover: socket.socket) -> int:
        channel = None
        try:
            waiter, highest_fd, first_peak = self._waiter, self._highest_fd, _own_peak()
            if is_subreaper := self._is_subreaper and become_subreaper():
                signal_on_parent_death(WAKE_SIGNAL)
            while True:
                _close_all_except(handover.fileno(), waiter.host.pidfd or 0, up_to=highest_fd)
                waiter.reset()
                mark, fds = _await_run(handover, waiter)
                if not fds:
                    os._exit(0)
                channel = Channel(as_socket(fds[0]))
                tree = AdoptedTree() if is_subreaper else _tracked(mark, os.getpid())
                keeper = Keeper(self._settings, channel, waiter, self._heartbeat, tree, fds[1:])
                keeper.run()
                signal.pthread_sigmask(signal.SIG_BLOCK, HANDLED_SIGNALS)
                goes_on = keeper.is_reusable and _own_peak() < first_peak + _MOST_GROWTH_KILOBYTES
                goes_on = goes_on and acknowledge(handover)
                channel.hang_up()  # All is done, so the caller need not wait while the kernel takes this process apart.
                if not goes_on:
                    os._exit(0)
                channel = None
                del keeper, tree
                gc.collect()  # No object may outlive its descriptor, and close a later one of that number.
                highest_fd = _highest_open_fd()
        except BaseException as error:
            if channel:
                channel.send("lost", [f"the keeper failed: {error!r}"])
        finally:
            os._exit(1)

    def _reap(self) -> None:
        with suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG | os.WUNTRACED))[0]:
                self._on_change(*ended)

    def _on_change(self, pid: int, status: int) -> None:
        if pid not in self._own_children():
            return
        if os.WIFSTOPPED(status):  # A stopped keeper holds no deadline.
            os.kill(pid, signal.SIGCONT)
            return
        if pid in self._idle:
            self._idle.pop(pid).close()
            return
        if pid in self._returning:
            self._stop_expecting(pid).close()
        channel, mark = self._keepers.pop(pid)
        if status != 0:
            orphans = AdoptedTree(sparing=self._own_children()) if self._is_subreaper else _tracked(mark)
            channel.send("lost", self._settings.clean_up_after_keeper(orphans))
        channel.hang_up()

    def _own_children(self) -> set[int]:
        """As opposed to the orphans of a dead keeper."""
        return {*self._keepers, *self._idle}


def _await_run(handover: socket.socket, waiter: Waiter) -> tuple[str, list[int]]:
    """Its mark and its descriptors. There are none if the server has retired, or we are told to stop."""
    waiter.watch(handover.fileno())
    while waiter.stop_signal is None and handover.fileno() not in waiter.wait(math.inf):
        continue
    if waiter.stop_signal is not None:
        return "", []
    waiter.forget(handover.fileno())
    mark, fds, _, _ = socket.recv_fds(handover, MARK_BYTES, _MOST_DESCRIPTORS_PER_RUN)
    acknowledge(handover)
    for fd in fds:
        os.set_inheritable(fd, False)
    return mark.decode(), fds


def _tracked(mark: str, session: int | None = None) -> Tree:
    from .tracked import TrackedTree

    return TrackedTree(mark, session)


def _own_peak() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def _highest_open_fd() -> int:
    """macOS closes a range one by one, and its limit may be "unlimited"."""
    return max(map(int, os.listdir("/proc/self/fd" if sys.platform == "linux" else "/dev/fd")))


def _close_all_except(*kept: int, up_to: int) -> None:
    first = 3
    for fd in sorted(fd for fd in kept if fd >= first):
        os.closerange(first, fd)
        first = fd + 1
    os.closerange(first, up_to + 1)
