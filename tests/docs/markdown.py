"""The Markdown that generated pages are made of."""

import re

MARKS = {"native": "yes", "emulated": "emulated", "unsupported": "-"}


def table(heading, rows):
    return "".join(f"| {' | '.join(row)} |\n" for row in [heading, ["---"] * len(heading), *rows])


def bullets(lines):
    return "".join(f"- {line}\n" for line in lines)


def text(note):
    """Outside backticks, what Markdown would take for markup is escaped."""
    return re.sub(r"(`[^`]*`)|([<*])", lambda found: found[1] or f"\\{found[2]}", note)
