"""The fork server: one small process per caller, which forks a keeper for each run and cleans up after a dead one.

Forking the caller itself would copy its memory and be unsafe with its threads; starting an interpreter for each
run would cost ten times as much. Even a fork costs milliseconds, so each keeper is forked one run ahead.

The server is a loop over two kinds of event:

    a request       The caller has sent a run's mark and descriptors. They are passed to the spare keeper, and a new
                    spare is forked. From then on the caller and the keeper talk directly. Each of the two handovers
                    is acknowledged, so that its sender can try another process if this one has just died.
    a child's end   A keeper that exits with 0 has cleaned up. For any other, the server kills what is left of its
                    tree, restores its lease, and only then tells the caller that the keeper was lost.

It retires when the caller dies or closes the socket, or on a signal: it takes no more requests, and exits when its
last keeper has.
"""

from __future__ import annotations

import errno
import gc
import math
import os
import signal
import socket
import sys
from contextlib import suppress
from functools import partial

from .adopted import AdoptedTree, become_subreaper
from .keeper import Keeper
from .settings import KeeperSettings
from .tree import Tree
from .waiting import HANDLED_SIGNALS, Host, Waiter
from .wire import MARK_BYTES, Channel, acknowledge, as_socket, failure_to_launch, hand_over

_MOST_DESCRIPTORS_PER_RUN = 8
_MOST_KEEPERS_PER_RUN = 3


def main(caller_pid: str, *settings: str) -> None:
    """Serve the caller on the socket that is our stdin, until it has gone and so have our keepers."""
    os.chdir("/")
    os.umask(0o077)
    _close_all_except()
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
        self._spare: tuple[int, socket.socket] | None = None
        """A keeper that has no run yet, and the way to give it one."""
        self._waiter.watch(requests.fileno())
        if not self._is_subreaper:
            from . import tracked  # noqa: F401  (Once here, not in every keeper.)
        gc.freeze()  # Collections in a keeper would copy the pages that it shares with us.

    def serve(self) -> None:
        while self._requests is not None or self._keepers or self._spare:
            ready = self._waiter.wait(math.inf)
            self._reap()
            if self._requests is None:
                continue
            must_retire = self._waiter.host_is_dead or self._waiter.stop_signal is not None
            if must_retire or (self._requests.fileno() in ready and not self._accept(self._requests)):
                self._waiter.forget(self._requests.fileno())
                self._requests.close()
                self._requests = None
                if self._spare:
                    self._spare[1].close()

    def _accept(self, requests: socket.socket) -> bool:
        """Give the next request to a keeper. False if the caller has closed the socket instead."""
        try:
            mark, fds, flags, _ = socket.recv_fds(requests, MARK_BYTES, _MOST_DESCRIPTORS_PER_RUN)
        except ConnectionError:  # It died with our last acknowledgement unread.
            return False
        acknowledge(requests)
        if not fds:
            return bool(mark)
        channel = Channel(as_socket(fds[0]))
        try:
            if flags & socket.MSG_CTRUNC:  # The kernel has dropped those that we had no room for.
                raise OSError(errno.EMFILE, os.strerror(errno.EMFILE))
            self._keepers[self._assign(mark, fds)] = channel, mark.decode()
        except OSError as error:
            channel.send("ended", failure_to_launch(error))
            channel.hang_up()
        for pipe in fds[1:]:
            os.close(pipe)
        with suppress(OSError):  # The next request meets the same fault, and reports it.
            self._spare = self._fork()
        return True

    def _assign(self, mark: bytes, fds: list[int]) -> int:
        """The pid of the keeper that has taken the run. One that dies before it acknowledges has done nothing."""
        for _ in range(_MOST_KEEPERS_PER_RUN):
            (pid, handover), self._spare = self._spare or self._fork(), None
            with handover:
                if hand_over(handover, mark, fds, if_slow=partial(os.kill, pid, signal.SIGCONT)):
                    return pid
        raise ConnectionError("every keeper process died before it could start the command")

    def _fork(self) -> tuple[int, socket.socket]:
        ours, theirs = socket.socketpair()
        signal.pthread_sigmask(signal.SIG_BLOCK, HANDLED_SIGNALS)  # Until the keeper has its own Waiter.
        try:
            with theirs:
                return os.fork() or self._become_keeper(theirs), ours
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, ())

    def _become_keeper(self, handover: socket.socket) -> int:
        channel = None
        try:
            caller = self._waiter.host
            _close_all_except(handover.fileno(), caller.pidfd or 0)
            is_subreaper, waiter = self._is_subreaper and become_subreaper(), Waiter(caller)
            mark, fds = _await_run(handover, waiter)
            if fds:
                channel = Channel(as_socket(fds[0]))
                tree = AdoptedTree() if is_subreaper else _tracked(mark, os.getpid())
                Keeper(self._settings, channel, waiter, tree, fds[1:]).run()
                channel.hang_up()  # All is done, so the caller need not wait while the kernel takes this process apart.
            os._exit(0)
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
        if self._spare and pid == self._spare[0]:
            self._spare[1].close()
            self._spare = None
            return
        channel, mark = self._keepers.pop(pid)
        if status != 0:
            orphans = AdoptedTree(sparing=self._own_children()) if self._is_subreaper else _tracked(mark)
            channel.send("lost", self._settings.clean_up_after_keeper(orphans))
        channel.hang_up()

    def _own_children(self) -> set[int]:
        """As opposed to the orphans of a dead keeper."""
        return {*self._keepers, self._spare[0]} if self._spare else set(self._keepers)


def _await_run(handover: socket.socket, waiter: Waiter) -> tuple[str, list[int]]:
    """Its mark and its descriptors. There are none if the server has retired, or we are told to stop."""
    with handover:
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


def _close_all_except(*kept: int) -> None:
    """The open ones are listed, since macOS closes a range one by one, and its limit may be "unlimited"."""
    first, last = 3, max(map(int, os.listdir("/proc/self/fd" if sys.platform == "linux" else "/dev/fd")))
    for fd in sorted(fd for fd in kept if fd >= first):
        os.closerange(first, fd)
        first = fd + 1
    os.closerange(first, last + 1)
