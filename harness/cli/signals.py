"""What SIGINT, SIGTERM and SIGHUP do to a command. Whichever way it ends, its exit status is then 128+N.

At first a signal raises `Interrupted`. A command that has a result to give calls `cancel_on_signal` when its work
begins; from then on a signal only sets an event.
"""

from __future__ import annotations

import signal
import sys
import threading
import time

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
# One request to stop often arrives twice: `timeout` signals both its child and its group.
_PATIENCE_SECONDS = 5

_cancel: threading.Event | None = None
_first: tuple[int, float] | None = None


class Interrupted(BaseException):
    """Carries the signal's name."""


def interrupt_on_signal() -> None:
    sys.unraisablehook = _on_dropped_exception
    for number in _STOP_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:  # As under nohup.
            signal.signal(number, _on_signal)


def cancel_on_signal() -> threading.Event:
    """The event that a signal sets from now on, to be given to runs as their `cancel`."""
    global _cancel
    _cancel = _cancel or threading.Event()
    return _cancel


def defer() -> None:
    """Let the command say its last words undisturbed."""
    cancel_on_signal()


def exit_status() -> int | None:
    return 128 + _first[0] if _first else None


def _on_signal(number: int, _frame: object) -> None:
    global _first
    if _first is None:
        _first = number, time.monotonic()
        if _cancel is None:
            raise Interrupted(signal.Signals(number).name)
        _cancel.set()
    elif time.monotonic() - _first[1] > _PATIENCE_SECONDS:
        # We may be stuck on a pipe that nobody reads. Keepers end their trees when we die.
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)


def _on_dropped_exception(dropped: sys.UnraisableHookArgs) -> None:
    """Python drops what is raised in a finalizer. An `Interrupted` is raised again, in the next function called."""
    if not isinstance(interruption := dropped.exc_value, Interrupted):
        sys.__unraisablehook__(dropped)
        return

    def raise_again(_frame: object, event: str, _argument: object) -> None:
        if event == "call":
            raise interruption  # This also ends the profiling.

    sys.setprofile(raise_again)
