"""The fork server: one small process per caller, which forks a keeper for each run and clears up after a dead one.

Forking the caller itself would copy its memory and be unsafe with its threads; starting an interpreter for each
run would cost ten times as much.
"""

from __future__ import annotations

import gc
import math
import os
import signal
import socket

from . import scratch
from .adopted import AdoptedTree, become_subreaper
from .keeper import Keeper
from .settings import Settings
from .tree import Tree
from .waiting import HANDLED_SIGNALS, Host, Waiter
from .wire import MARK_BYTES, Channel, as_socket

_MOST_DESCRIPTORS_PER_RUN = 8


def main(caller_pid: str, *settings: str) -> None:
    """Serve the caller on the socket that is our stdin, until it has gone and so have our keepers."""
    os.chdir("/")
    os.umask(0o077)
    _close_all_except()
    requests = as_socket(os.dup(0))
    os.dup2(1, 0)
    Server(requests, Host(int(caller_pid)), Settings(*settings)).serve()
    os._exit(0)


class Server:
    def __init__(self, requests: socket.socket, caller: Host, settings: Settings) -> None:
        self._requests: socket.socket | None = requests
        self._settings = settings
        self._waiter = Waiter(caller)
        self._is_subreaper = settings.containment != "tracking" and become_subreaper()
        # Our copy of a channel keeps the caller waiting until we have cleared up after its dead keeper.
        self._keepers: dict[int, tuple[Channel, str]] = {}
        self._waiter.watch(requests.fileno())
        if not self._is_subreaper:
            from . import tracked  # noqa: F401  (Once here, not in every keeper.)
        gc.freeze()  # Collections in a keeper would copy the pages that it shares with us.

    def serve(self) -> None:
        while self._requests is not None or self._keepers:
            ready = self._waiter.wait(math.inf)
            self._reap()
            if self._requests is None:
                continue
            must_retire = self._waiter.host_is_dead or self._waiter.stop_signal is not None
            if must_retire or (self._requests.fileno() in ready and not self._accept(self._requests)):
                self._waiter.forget(self._requests.fileno())
                self._requests.close()
                self._requests = None

    def _accept(self, requests: socket.socket) -> bool:
        """Fork a keeper for the next request. False if the caller has closed the socket instead."""
        mark, fds, _, _ = socket.recv_fds(requests, MARK_BYTES, _MOST_DESCRIPTORS_PER_RUN)
        if not fds:
            return bool(mark)
        channel, pipes = Channel(as_socket(fds[0])), fds[1:]
        signal.pthread_sigmask(signal.SIG_BLOCK, HANDLED_SIGNALS)  # Until the keeper has its own Waiter.
        try:
            pid = os.fork() or self._become_keeper(channel, mark.decode(), pipes)
            self._keepers[pid] = channel, mark.decode()
        except OSError as error:
            channel.send("ended", {"launch_error": f"cannot start a keeper process: {error}"})
            channel.hang_up()
        signal.pthread_sigmask(signal.SIG_SETMASK, ())
        for pipe in pipes:
            os.close(pipe)
        return True

    def _become_keeper(self, channel: Channel, mark: str, pipes: list[int]) -> int:
        try:
            caller = self._waiter.host
            _close_all_except(channel.fileno(), *pipes, caller.pidfd or 0)
            for fd in (channel.fileno(), *pipes):
                os.set_inheritable(fd, False)
            tree = AdoptedTree() if self._is_subreaper and become_subreaper() else _tracked(mark, os.getpid())
            Keeper(self._settings, channel, Waiter(caller), tree, [_lowered(pipe) for pipe in pipes]).run()
            channel.hang_up()  # All is tidy, so the caller need not wait while the kernel takes this process apart.
            os._exit(0)
        except BaseException as error:
            channel.send("lost", [f"the keeper failed: {error!r}"])
        finally:
            os._exit(1)

    def _reap(self) -> None:
        try:
            while (ended := os.waitpid(-1, os.WNOHANG | os.WUNTRACED))[0]:
                self._on_change(*ended)
        except ChildProcessError:
            return

    def _on_change(self, pid: int, status: int) -> None:
        if pid not in self._keepers:
            return
        if os.WIFSTOPPED(status):  # A stopped keeper holds no deadline.
            os.kill(pid, signal.SIGCONT)
            return
        channel, mark = self._keepers.pop(pid)
        if status != 0:
            orphans = AdoptedTree(sparing=self._keepers) if self._is_subreaper else _tracked(mark)
            notes = orphans.kill() + self._settings.recover()
            scratch.sweep(self._settings.temporary)
            channel.send("lost", notes)
        channel.hang_up()


def _tracked(mark: str, session: int | None = None) -> Tree:
    from .tracked import TrackedTree

    return TrackedTree(mark, session)


def _lowered(fd: int) -> int:
    """The same pipe under a number small enough for `select`, however many runs the server holds."""
    low = os.dup(fd)
    os.close(fd)
    return low


def _close_all_except(*kept: int) -> None:
    first = 3
    for fd in sorted(fd for fd in kept if fd >= first):
        os.closerange(first, fd)
        first = fd + 1
    os.closerange(first, os.sysconf("SC_OPEN_MAX"))
