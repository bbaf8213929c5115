"""A keeper's door: a socket in the state folder, by which any of the user's processes can reach it.

Nothing is written down. Whoever answers is alive, and a door at which nobody listens has been abandoned.
"""

from __future__ import annotations

import fcntl
import os
import socket

from .wire import Channel

NAME_LENGTH = 16

_LONGEST_ADDRESS_BYTES = 100


class Doors:
    """The folder of all doors, for the length of a `with` block."""

    def __init__(self, state: str) -> None:
        self.path = os.path.join(state, "live")
        if not os.path.isdir(self.path):
            os.makedirs(self.path, 0o700, exist_ok=True)
        self._fd = os.open(self.path, os.O_RDONLY)

    def __enter__(self) -> Doors:
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self._fd)

    def names(self) -> list[str]:
        return os.listdir(self.path)

    def open(self, name: str) -> socket.socket:
        fcntl.flock(self._fd, fcntl.LOCK_SH)  # Between `bind` and `listen` it would look abandoned.
        listener = socket.socket(socket.AF_UNIX)
        listener.bind(self._address(name))
        listener.listen()
        listener.setblocking(False)
        return listener

    def knock(self, name: str, seconds: float | None) -> Channel:
        """Raises ConnectionRefusedError or FileNotFoundError if the keeper has gone."""
        connection = socket.socket(socket.AF_UNIX)
        try:
            connection.settimeout(seconds)
            connection.connect(self._address(name))
        except OSError:
            connection.close()
            raise
        return Channel(connection)

    def sweep(self) -> None:
        fcntl.flock(self._fd, fcntl.LOCK_EX)
        for name in self.names():
            try:
                self.knock(name, 0).hang_up()
            except ConnectionRefusedError:
                _remove(os.path.join(self.path, name))
            except OSError:
                continue

    def _address(self, name: str) -> str:
        path = os.path.join(self.path, name)
        return path if len(os.fsencode(path)) <= _LONGEST_ADDRESS_BYTES else f"/proc/self/fd/{self._fd}/{name}"


class Door:
    def __init__(self, state: str, name: str) -> None:
        with Doors(state) as doors:
            self._listener, self._path = doors.open(name), os.path.join(doors.path, name)
        self.fd = self._listener.fileno()

    def admit(self) -> Channel | None:
        try:
            connection = self._listener.accept()[0]
        except OSError:
            return None
        connection.setblocking(True)
        return Channel(connection)

    def close(self) -> None:
        _remove(self._path)
        self._listener.close()


def sweep(state: str) -> None:
    """Remove the doors of keepers that were killed."""
    try:
        with Doors(state) as doors:
            doors.sweep()
    except OSError:  # A read-only state folder, as in a sandbox.
        return


def _remove(path: str) -> None:
    try:
        os.unlink(path)
    except OSError:
        return
