"""Typing into a pseudo-terminal without waiting for its program, which may have stopped reading for good."""

from __future__ import annotations

import os
import queue
import select
import threading
from contextlib import suppress

_POLL_MILLISECONDS = 50


class Keyboard:
    """Any thread may type. Each piece arrives whole, and in its turn."""

    def __init__(self, master: int) -> None:
        os.set_blocking(master, False)  # A blocked write would outlast even the program's death.
        self._master = master
        self._pieces: queue.Queue[bytes | None] = queue.Queue()
        self._is_closed = False
        self._typist = threading.Thread(target=self._type_all, daemon=True)
        self._typist.start()

    @property
    def is_typing(self) -> bool:
        return self._pieces.unfinished_tasks > 0

    def type(self, characters: str) -> None:
        self._pieces.put(characters.encode())

    def close(self) -> None:
        """Drop whatever is still untyped."""
        self._is_closed = True
        self._pieces.put(None)
        self._typist.join()

    def _type_all(self) -> None:
        while (piece := self._pieces.get()) is not None:
            with suppress(OSError):  # The program has exited, which the next wait reports.
                self._write(memoryview(piece))
            self._pieces.task_done()

    def _write(self, rest: memoryview) -> None:
        room = select.poll()
        room.register(self._master, select.POLLOUT)
        while rest and not self._is_closed:
            try:
                rest = rest[os.write(self._master, rest) :]
            except BlockingIOError:
                if any(events & select.POLLHUP for _, events in room.poll(_POLL_MILLISECONDS)):
                    return
