"""Asking a person about a patch: showing all of it, and reading the answer."""

from __future__ import annotations

import os
import re
import select
import termios
from collections.abc import Callable, Iterator

from rich.cells import chop_cells

from harness.builtin.patches import Patch

APPROVAL_TIMEOUT_SECONDS = 120
_LONGEST_REPLY_BYTES = 4096
# Python calls these printable, but they show as nothing: fillers, variation selectors and the blank braille cell.
_BLANK = re.compile(
    r"[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]"
)


def visible(text: str) -> str:
    """`text`, with each character that is invisible, or could move or hide others, spelled out as in `\\u202e`."""
    spelled = (ascii(c)[1:-1] if not c.isprintable() or _BLANK.match(c) else c for c in text.replace("\t", "→   "))
    return "".join(spelled)


def diff_rows(patch: Patch, width: int) -> Iterator[str]:
    """Every row starts with its line's mark. Left to the terminal, a long line could wrap into a forged one."""
    for mark, text in patch.diff:
        pieces = chop_cells(visible(re.sub(r"\r?\n", "", text)), max(width - 2, 2)) or [""]
        yield from (f"{mark}{'…' if number else ' '}{piece}" for number, piece in enumerate(pieces))
        if mark != " " and not text.endswith("\n"):
            yield "\\ no line end"


def confirm(terminal: int, ask: Callable[[], None]) -> bool:
    """Only `y` or `yes` and Enter, typed after the question. Silence, EOF and all else are no."""
    try:
        termios.tcflush(terminal, termios.TCIFLUSH)
        ask()
        has_reply = select.select([terminal], [], [], APPROVAL_TIMEOUT_SECONDS)[0]
        reply = os.read(terminal, _LONGEST_REPLY_BYTES) if has_reply else b""
        termios.tcflush(terminal, termios.TCIFLUSH)  # Half a reply must not become the start of the next prompt.
    except (termios.error, OSError):
        return False
    return reply.endswith(b"\n") and reply.strip().lower() in (b"y", b"yes")
