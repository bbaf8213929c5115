"""Sleeping until something happens: a descriptor is ready, a signal arrives, or a process dies."""

from __future__ import annotations

import os
import select
import signal

STOP_SIGNALS = frozenset({signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT})
HANDLED_SIGNALS = STOP_SIGNALS | {signal.SIGCHLD}

_LONGEST_SLEEP_SECONDS = 3600
_HOST_POLL_SECONDS = 0.25


class Host:
    """The process on whose behalf we work. Its socket is no proof of life: a forked copy keeps that open."""

    def __init__(self, pid: int) -> None:
        self.pid = pid
        try:
            self.pidfd: int | None = os.pidfd_open(pid)
        except (AttributeError, OSError):  # Not Linux 5.3, or the host is dead already.
            self.pidfd = None

    def has_died(self, ready: set[int]) -> bool:
        if self.pidfd is not None:
            return self.pidfd in ready
        try:
            os.kill(self.pid, 0)
        except OSError as error:
            return isinstance(error, ProcessLookupError)  # Else it is another user's.
        return False


class Waiter:
    """The one place where a server or keeper sleeps. Making one takes over the process's signals."""

    def __init__(self, host: Host) -> None:
        self.host = host
        for number in HANDLED_SIGNALS:
            signal.signal(number, self._on_signal)
        self.reset()

    def reset(self) -> None:
        """Watch only the host, with descriptors of our own, and unblock every signal. A fork must do this first."""
        self.stop_signal: signal.Signals | None = None
        self._poll = select.poll()
        self._wakeups, wakeups_in = os.pipe()
        os.set_blocking(wakeups_in, False)
        signal.set_wakeup_fd(wakeups_in, warn_on_full_buffer=False)
        signal.pthread_sigmask(signal.SIG_SETMASK, ())
        self.watch(self._wakeups)
        self._serve(self.host)

    def _on_signal(self, number: int, _frame: object) -> None:
        if number in STOP_SIGNALS and self.stop_signal is None:
            self.stop_signal = signal.Signals(number)

    def change_host(self, host: Host) -> None:
        if self.host.pidfd is not None and not self.host_is_dead:
            self.forget(self.host.pidfd)
        self._serve(host)

    def _serve(self, host: Host) -> None:
        self.host, self.host_is_dead = host, False
        if host.pidfd is not None:
            self.watch(host.pidfd)

    def watch(self, fd: int, events: int = select.POLLIN) -> None:
        self._poll.register(fd, events)

    def forget(self, fd: int) -> None:
        self._poll.unregister(fd)

    def wait(self, seconds: float) -> set[int]:
        """Sleep for at most `seconds`, and return the descriptors that are ready."""
        must_poll = self.host.pidfd is None and not self.host_is_dead
        longest = _HOST_POLL_SECONDS if must_poll else _LONGEST_SLEEP_SECONDS
        ready = {fd for fd, _ in self._poll.poll(max(0, min(seconds, longest)) * 1000)}
        if self._wakeups in ready:
            os.read(self._wakeups, 4096)
        if not self.host_is_dead and self.host.has_died(ready):
            self.host_is_dead = True
            if self.host.pidfd is not None:
                self.forget(self.host.pidfd)
        return ready
