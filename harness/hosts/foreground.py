"""Running an agent on this process's own terminal, as if the shell had started it."""

from __future__ import annotations

import os
import signal
import termios
from contextlib import ExitStack, suppress

from harness.contract.errors import HarnessError
from harness.contract.result import RunResult
from harness.contract.spec import RunSpec
from harness.hosts.interactive import InteractiveRun

# The agent gets these too, and decides what they mean. If it stops, its keeper stops us.
_KEYBOARD_SIGNALS = (signal.SIGINT, signal.SIGQUIT, signal.SIGTSTP)


def run_in_foreground(spec: RunSpec) -> RunResult:
    """For the main thread of a program that does nothing else."""
    with ExitStack() as stack:
        keyboard = _open_keyboard()
        stack.callback(os.close, keyboard)
        run, modes = InteractiveRun(spec, stdin_fd=keyboard), termios.tcgetattr(keyboard)
        for number in _KEYBOARD_SIGNALS:
            stack.callback(signal.signal, number, signal.signal(number, signal.SIG_IGN))
        result = run.run()
        # A shell mends the terminal after a job that was killed, but it sees us exit.
        with suppress(OSError, termios.error):
            if result.termination != "exited" and os.tcgetpgrp(keyboard) == os.getpgrp():
                termios.tcsetattr(keyboard, termios.TCSANOW, modes)
        return result


def _open_keyboard() -> int:
    """Standard input, unless that was a pipe with the prompt or the spec in it."""
    try:
        return os.dup(0) if os.isatty(0) else os.open("/dev/tty", os.O_RDWR)
    except OSError:
        raise HarnessError("invalid-options", "there is no terminal here. `harness run` needs none.") from None
