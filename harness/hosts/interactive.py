"""A run of a CLI's terminal interface. It prints only a screen, so its exit and its log are all that is known."""

from __future__ import annotations

import os
import signal
import termios
import threading
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from dataclasses import replace

from harness.contract.errors import HarnessError
from harness.contract.result import RunResult
from harness.contract.spec import RunSpec
from harness.hosts.session_log import LoggedSession
from harness.process.launch import Launch
from harness.process.owned import OwnedProcess
from harness.process.steps import Steps, drive
from harness.runner.running import Run

# The agent gets these too, and decides what they mean. If it stops, its keeper stops us.
_KEYBOARD_SIGNALS = (signal.SIGINT, signal.SIGQUIT, signal.SIGTSTP)


class InteractiveRun(Run):
    mode = "terminal"

    def __init__(self, spec: RunSpec, *, terminal: str | None = None, stdin_fd: int | None = None) -> None:
        """On the device `terminal`, or else in the foreground of the caller's own, with `stdin_fd` as its keyboard."""
        super().__init__(spec)
        self.started = threading.Event()
        self._terminal, self._stdin_fd = terminal, stdin_fd
        self._session: LoggedSession | None = None

    def _launch(self) -> Launch:
        launch, plan = super()._launch(), self.plan
        launch = replace(launch, terminal=self._terminal, in_foreground=self._terminal is None, stdin_fd=self._stdin_fd)
        if self._terminal is not None:
            screens = plan.adapter.screens
            ours: Mapping[str, str] = {"TERM": "xterm-256color", **(screens.env if screens else {})}
            launch = replace(launch, env={**launch.env, **ours, **plan.command.env})
        if plan.adapter.session_log and plan.spec.record not in (None, False):
            self._session = LoggedSession(plan, plan.adapter.session_log)
            return self._session.identified(launch)
        return launch

    def _start(self, process: OwnedProcess) -> Steps[None]:
        if self._session:
            self._output.guard(self._output.parser.before_launch)
        yield from process.start()
        if self.has_started:
            self.started.set()

    def _finish_reading(self, process: OwnedProcess) -> None:
        if self._session:
            self._output.guard(self._session.read_into, self._output)
        self._output.parser.completed = True  # A session has no closing record. How it exited is the verdict.

    def _stop_if_need_be(self) -> None:
        """A person is in charge of it."""


def run_in_foreground(spec: RunSpec) -> RunResult:
    """For the main thread of a program that does nothing else."""
    with ExitStack() as stack:
        keyboard = _open_keyboard()
        stack.callback(os.close, keyboard)
        run, modes = InteractiveRun(spec, stdin_fd=keyboard), termios.tcgetattr(keyboard)
        for number in _KEYBOARD_SIGNALS:
            stack.callback(signal.signal, number, signal.signal(number, signal.SIG_IGN))
        result = drive(run.steps())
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
