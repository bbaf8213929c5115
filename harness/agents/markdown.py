"""Markdown with YAML front matter, the form that skills and most CLIs' subagents take."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from harness.contract.checks import invalid
from harness.documents.reading import parse_yaml

_FENCE = re.compile(r"^---[ \t]*$", re.MULTILINE)
# Text that one version of YAML takes for a number and another does not.
_NUMERIC_START = re.compile(r"[-+.0-9]")


def split_front_matter(text: str, source: str) -> tuple[dict[str, Any], str]:
    """The front matter, which is empty if there is none, and the body."""
    before, *rest = _FENCE.split(text, maxsplit=2)
    if before.strip() or not rest:
        return {}, text.strip()
    if len(rest) == 1:
        invalid(source, "its front matter has no closing ---")
    header = parse_yaml(rest[0], source, first_line=before.count("\n") + 1)
    if not isinstance(header, dict | None):
        invalid(source, "its front matter must be a mapping, such as `name: review`")
    return header or {}, rest[1].strip()


def with_front_matter(header: Mapping[str, Any], body: str) -> str:
    return f"---\n{to_yaml(header)}---\n\n{body}\n"


def to_yaml(data: Mapping[str, Any]) -> str:
    import yaml

    class Dumper(yaml.SafeDumper):
        def represent_str(self, data: str) -> yaml.ScalarNode:
            is_quoted = _NUMERIC_START.match(data) or not data.isprintable()
            return self.represent_scalar("tag:yaml.org,2002:str", data, '"' if is_quoted else None)

    Dumper.add_representer(str, Dumper.represent_str)
    return yaml.dump(dict(data), Dumper=Dumper, sort_keys=False, allow_unicode=True, width=1 << 30)
