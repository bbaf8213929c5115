"""Putting a question to the person at the terminal."""

from __future__ import annotations

import os

from harness.cli.output import STDERR
from harness.cli.text import Styled
from harness.workflows.engine.questions import Question


def ask_at_terminal(question: Question) -> str | None:
    """Asks until the answer is one of the options. None if there is no terminal, or its input ends."""
    if not (os.isatty(0) and STDERR.is_terminal):
        return None
    STDERR.line(Styled(question.text, "bold"))
    for value, label in question.options.items():
        STDERR.line("  ", Styled(value, "cyan"), f"  {label}" if label and label != value else "")
    while True:
        STDERR.write("> ")
        if not (line := _read_line()):
            return None
        if (answer := line.strip()) in question.options or not question.options:
            return answer
        STDERR.line(f"Choose from: {', '.join(question.options)}.")


def _read_line() -> str:
    """Unbuffered, since Python cannot exit while an abandoned thread holds the lock of `sys.stdin`."""
    with open(0, "rb", buffering=0, closefd=False) as terminal:
        return terminal.readline().decode(errors="replace")
