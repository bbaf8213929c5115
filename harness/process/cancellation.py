"""Noticing that a `threading.Event` is set. It cannot be waited for together with a descriptor, so it is polled."""

from __future__ import annotations

import errno
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_POLL_SECONDS = 0.04


class CancelPoller:
    """One thread for all runs, which exists only while some run has an event."""

    def __init__(self) -> None:
        self._reset()
        os.register_at_fork(after_in_child=self._reset)

    @contextmanager
    def watching(self, event: threading.Event, on_set: Callable[[], None]) -> Iterator[None]:
        """Call `on_set` once, from the poller's thread, if `event` is set before the block ends.

        Raises OSError if that thread cannot be started.
        """
        key = object()
        with self._lock:
            if not self._watched:
                self._stop = threading.Event()
                self._thread = threading.Thread(target=self._poll, args=[self._stop], name="harness", daemon=True)
                try:
                    self._thread.start()
                except RuntimeError as error:
                    raise OSError(errno.EAGAIN, str(error)) from None
            self._watched[key] = event, on_set
        try:
            yield
        finally:
            self._remove(key)

    def _remove(self, key: object) -> None:
        with self._lock:
            if self._watched.pop(key, None) is None or self._watched:
                return
            self._stop.set()
            thread = self._thread
        thread.join()

    def _poll(self, stop: threading.Event) -> None:
        while not stop.wait(_POLL_SECONDS):
            with self._lock:
                for key, (event, on_set) in self._watched.items():
                    if on_set is not None and event.is_set():
                        self._watched[key] = event, None
                        on_set()

    def _reset(self) -> None:
        self._lock = threading.Lock()
        self._watched: dict[object, tuple[threading.Event, Callable[[], None] | None]] = {}


CANCEL_POLLER = CancelPoller()
