"""What to tell someone whose file does not parse. Parsers name what they expected, and seldom what was there."""

from __future__ import annotations

import re

_CAUSES = {
    r"^ *```": "Remove the ``` lines round the text.",
    r"\u00a0": "It has a no-break space, as text from a web page may. Type a plain one.",
    r"^ *\u201c|[:=,\[{] *\u201c": "It has curly quotes. Type straight ones.",
}
_JSON_CAUSES = {r"\A\s*\Z": "It ends too soon, or is empty.", r"\A(//|/\*|#)": "JSON has no comments."}


def hint_near(text: str, line: int) -> str:
    """A likely cause of a fault in this line (from 1) or the one above it, as a sentence to append. Or nothing."""
    return _first_match(_CAUSES, "\n".join(text.split("\n", line)[max(line - 2, 0) : line]))


def json_hint(text: str, line: int, position: int) -> str:
    # Versions of Python point at such a comma, or at the bracket after it.
    if re.match(r",\s*[\]}]", text[len(text[: position + 1].rstrip("]}").rstrip()) - 1 :]):
        return ". Remove the comma after the last item."
    return _first_match(_JSON_CAUSES, text[position:]) or hint_near(text, line)


def _first_match(causes: dict[str, str], text: str) -> str:
    return next((f". {cause}" for pattern, cause in causes.items() if re.search(pattern, text, re.MULTILINE)), "")
