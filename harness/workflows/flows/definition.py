"""What a workflow is, once it has been read and checked."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

INPUT = "input"
"""The placeholder for what the workflow was given."""


@dataclass(frozen=True)
class GraphStep:
    """A prompt for an agent. With `command` it is a shell command instead, and `text` is its standard input."""

    name: str
    text: str
    agent: str
    options: Mapping[str, Any]
    command: str | None
    needs: frozenset[str]
    """The steps that must succeed first, and `input` if it is used."""


@dataclass(frozen=True)
class Graph:
    steps: tuple[GraphStep, ...]


@dataclass(frozen=True)
class Program:
    path: Path
    code: bytes = field(repr=False)


@dataclass(frozen=True)
class Script:
    """JavaScript for a CLI's own workflow runtime. With no `text`, it is one that the CLI knows as `saved_as`."""

    text: str | None
    saved_as: str | None = None


@dataclass(frozen=True)
class Workflow:
    name: str
    body: Graph | Program | Script
    description: str | None
    args: Any
    """Its input, where a run gives none."""
    sources: Mapping[str, bytes] = field(repr=False)
    """The files that it was read from, by their paths in the agent's folder."""
