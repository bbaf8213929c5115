"""A tmux server on a socket of its own, with one pane."""

import shlex
import subprocess
import tempfile
from contextlib import contextmanager

from tests.support.cli import COMMAND
from tests.support.processes import wait_until

SHELL = "env PS1='shell$ ' TMOUT=100 HISTFILE= bash --norc --noprofile -i"


def harness_line(*arguments):
    return shlex.join([*COMMAND, *map(str, arguments)])


class Pane:
    def __init__(self, socket):
        self.socket = socket

    def tmux(self, *arguments, check=True):
        argv = ["tmux", "-u", "-S", self.socket, "-f", "/dev/null", *map(str, arguments)]
        return subprocess.run(argv, capture_output=True, text=True, timeout=60, check=check).stdout

    def screen(self):
        return self.tmux("capture-pane", "-p", "-J")

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def enter(self, line):
        self.press("-l", "--", line)
        self.press("Enter")

    def wait_for(self, text, *, times=1):
        try:
            wait_until(lambda: self.screen().count(text) >= times, seconds=90)
        except AssertionError:
            raise AssertionError(f"{text!r} is not on the screen:\n{self.screen()}") from None


@contextmanager
def pane_running(line):
    with tempfile.TemporaryDirectory() as folder:  # A socket's path must be short.
        pane = Pane(f"{folder}/tmux")
        try:
            pane.tmux("new-session", "-d", "-x", 120, "-y", 40, line)
            yield pane
        finally:
            pane.tmux("kill-server", check=False)
