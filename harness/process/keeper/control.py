"""A keeper's control socket, in the state folder. Through it `harness ps`, `kill` and `cleanup` reach the keeper.

There is no list of runs. A keeper that answers is alive, and a socket on which nobody listens has been abandoned.
"""

from __future__ import annotations

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from .locks import Lock
from .wire import Channel

NAME_LENGTH = 16

_LONGEST_ADDRESS_BYTES = 100


class ControlSocket:
    """The keeper's end. Making one raises OSError if the state folder cannot be written."""

    def __init__(self, state: str, name: str) -> None:
        with _open_folder(state) as folder:
            folder.wait(exclusive=False)  # Between `bind` and `listen`, `sweep` would take it for abandoned.
            self._listener = socket.socket(socket.AF_UNIX)
            with _address(folder, name) as address:
                self._listener.bind(address)
            self._listener.listen()
        self._listener.setblocking(False)
        self._path = os.path.join(folder.path, name)
        self.fd = self._listener.fileno()

    def accept(self) -> Channel | None:
        """None if the client has already given up."""
        with suppress(OSError):
            connection = self._listener.accept()[0]
            connection.setblocking(True)
            return Channel(connection)
        return None

    def close(self) -> None:
        with self._listener, suppress(OSError):
            os.unlink(self._path)


def names(state: str) -> list[str]:
    with _open_folder(state) as folder:
        return os.listdir(folder.path)


def connect(state: str, name: str, seconds: float | None) -> Channel:
    """Raises ConnectionRefusedError or FileNotFoundError if the keeper has gone."""
    with _open_folder(state) as folder, socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(seconds)
        with _address(folder, name) as address:
            connection.connect(address)
        return Channel(connection.dup())


def sweep(state: str) -> None:
    """Remove the sockets of keepers that were killed. A read-only state folder, as in a sandbox, is left as it is."""
    with suppress(OSError), _open_folder(state) as folder:
        folder.wait(exclusive=True)
        for name in names(state):
            with suppress(OSError):
                try:
                    connect(state, name, 0).hang_up()
                except ConnectionRefusedError:
                    os.unlink(os.path.join(folder.path, name))


def _open_folder(state: str) -> Lock:
    os.makedirs(path := os.path.join(state, "live"), 0o700, exist_ok=True)
    return Lock(path)


@contextmanager
def _address(folder: Lock, name: str) -> Iterator[str]:
    """A path to the socket that is short enough to be its address."""
    if len(os.fsencode(path := os.path.join(folder.path, name))) <= _LONGEST_ADDRESS_BYTES:
        yield path
    elif os.path.isdir(by_descriptor := f"/proc/self/fd/{folder.fd}"):
        yield f"{by_descriptor}/{name}"
    else:  # macOS. Its TMPDIR is long too, and in /tmp only its owner can replace a link.
        os.symlink(folder.path, link := f"/tmp/harness-link-{os.urandom(8).hex()}")
        try:
            yield f"{link}/{name}"
        finally:
            os.unlink(link)
