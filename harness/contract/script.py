"""The steps of a script: what the scripted model answers, one request after another."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Say:
    """Answer with text, which ends the agent's turn."""

    text: str


@dataclass(frozen=True)
class CallTool:
    """Ask the agent to run one of its tools, after saying `text` if there is any."""

    name: str
    arguments: Mapping[str, Any] = field(default_factory=dict)
    text: str = ""


@dataclass(frozen=True)
class Shell:
    """Run `command` with whichever shell tool the agent has. A rehearsal turns it into that tool's call."""

    command: str


@dataclass(frozen=True)
class HttpError:
    """Refuse the request with an HTTP status, in the API's own error format."""

    status: int
    message: str = "Scripted failure."


@dataclass(frozen=True)
class Stall:
    """Say nothing for `seconds`, then answer the same request with the next step."""

    seconds: float


Step = Say | CallTool | Shell | HttpError | Stall
