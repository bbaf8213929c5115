"""Starting the command as if from a fresh shell, and feeding it its input."""

from __future__ import annotations

import os
import select
import signal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .waiting import Waiter
    from .wire import StartRequest

_RESETTABLE_SIGNALS = tuple(map(int, signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}))


def spawn(executable: str, request: StartRequest, stdin: int, stdout: int, stderr: int) -> int:
    """Start the command outside the keeper's group, so that its `kill 0` does not reach the keeper."""
    os.chdir(request["cwd"])
    own_umask = os.umask(request["umask"])
    try:
        return os.posix_spawn(
            executable,
            request["argv"],
            request["env"],
            **_placement(request, (stdin, stdout, stderr)),
            setsigmask=(),
            setsigdef=_RESETTABLE_SIGNALS,
        )
    finally:
        os.umask(own_umask)
        os.chdir("/")
        os.close(stdin)


def _placement(request: StartRequest, streams: tuple[int, int, int]) -> dict[str, Any]:
    if request["terminal"] is None:
        copies = [(os.POSIX_SPAWN_DUP2, fd, target) for target, fd in enumerate(streams)]
        return {"file_actions": copies, "setpgroup": request["foreground_group"] or 0}
    # The first terminal that a new session's leader opens becomes its controlling terminal.
    opening = (os.POSIX_SPAWN_OPEN, 0, request["terminal"], os.O_RDWR, 0)
    return {"file_actions": [opening, (os.POSIX_SPAWN_DUP2, 0, 1), (os.POSIX_SPAWN_DUP2, 0, 2)], "setsid": True}


class Input:
    """The command's stdin. It is fed from here, since a forked caller would hold the pipe open for ever."""

    def __init__(self, waiter: Waiter) -> None:
        self.fd: int | None = None
        self._waiter = waiter
        self._unsent = memoryview(b"")

    def open(self, request: StartRequest, temporary_folder: str) -> int:
        """The descriptor for the command to read."""
        if request["stdin"] is None:
            return os.open(os.devnull, os.O_RDONLY)
        if request["stdin_is_file"]:
            return _unnamed_file(request["stdin"], temporary_folder)
        read_end, self.fd = os.pipe()
        self._unsent = memoryview(request["stdin"])
        os.set_blocking(self.fd, False)
        self._waiter.watch(self.fd, select.POLLOUT)
        self.feed()
        return read_end

    def feed(self) -> None:
        assert self.fd is not None
        try:
            self._unsent = self._unsent[os.write(self.fd, self._unsent) :]
        except BlockingIOError:
            return
        except BrokenPipeError:
            self._unsent = memoryview(b"")
        if not self._unsent:
            self._waiter.forget(self.fd)
            os.close(self.fd)
            self.fd = None


def _unnamed_file(content: bytes, folder: str) -> int:
    path = os.path.join(folder, f"harness-stdin-{os.urandom(8).hex()}")
    fd = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
    os.unlink(path)
    with open(fd, "wb", closefd=False) as file:
        file.write(content)
    os.lseek(fd, 0, os.SEEK_SET)
    return fd
