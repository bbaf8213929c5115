"""Text that is safe on a terminal, whoever wrote it."""

from __future__ import annotations

import re
from typing import NamedTuple

# C0 controls but tab and line feed; DEL and C1 controls; line and paragraph separators; bidi embeddings, overrides
# and isolates; surrogates, which stand for bytes that were not UTF-8.
_UNSAFE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_SGR_CODES = {"bold": "1", "dim": "2", "red": "31", "green": "32", "yellow": "33", "cyan": "36"}


class Styled(NamedTuple):
    """Text, and how to show it: `bold`, `dim`, `red`, `green`, `yellow` or `cyan`, or several with spaces between."""

    text: str
    style: str = ""

    def render(self, *, colour: bool) -> str:
        text = safe(self.text)
        if not (colour and self.style and text):
            return text
        return f"\x1b[{';'.join(_SGR_CODES[name] for name in self.style.split())}m{text}\x1b[0m"


def styled(part: str | Styled) -> Styled:
    return Styled(part) if isinstance(part, str) else part


def safe(text: str) -> str:
    """`text`, with each character that could command a terminal spelled out, as in `\\x1b`."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str, width: int) -> str:
    """The start of `text`, in at most `width` characters."""
    line = safe(" ".join(text[: 100 * width].split()))
    return line if len(line) <= width else f"{line[: width - 1]}…"
