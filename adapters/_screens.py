"""What a CLI shows on a terminal, and where such a session leaves its usage."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

State = Literal["ready", "typed", "busy", "dialog"]


@dataclass(frozen=True, kw_only=True)
class Screens:
    """Regular expressions to search the screen's text for. `^` and `$` match at each line, and `\\Z` after the last.

    The conversation is on the screen too, so each should rest on what only the CLI draws.
    """

    dialog: str
    """It asks a question, which Enter might answer. This outranks the others."""
    busy: str
    """It is starting or working. This outranks `ready`."""
    ready: str
    """Its input box is there, and empty. This outranks `typed`."""
    typed: str = r"(?s)(.*)"
    """Its input box is there, and the first group is what it shows. Only then is Enter pressed.

    The default takes any other screen for that, so Enter may answer a dialog that `dialog` misses.
    """
    trims: bool = True
    """It drops the spaces at the end of a message."""
    completes: str = r"^\W|[@$]|\\$"
    """Found in a message's last word, this makes Enter complete that word or start a new line, and submit nothing."""
    env: Mapping[str, str] = field(default_factory=dict)
    """Variables that keep its screens as they are declared here, when a program is reading them."""

    def state_of(self, screen: str) -> State | None:
        states: tuple[State, ...] = ("dialog", "busy", "ready", "typed")
        return next((state for state in states if re.search(getattr(self, state), screen, re.MULTILINE)), None)

    def typed_text(self, screen: str) -> str | None:
        return found[1].strip() if (found := re.search(self.typed, screen, re.MULTILINE)) else None


@dataclass(frozen=True, kw_only=True)
class SessionLog:
    """How to make a session's log into the output of a headless run, which the CLI's parser can read.

    In any text here, `{id}` stands for the session's id and `{time}` for when the run began. In `naming`, `{folder}` is
    a private folder's path as a JSON string.
    """

    naming: tuple[str, ...] = ("--session-id", "{id}")
    """The arguments that give a new session its id, or make the CLI write that id into the private folder."""
    id_in: tuple[str, str] | None = None
    """In the second case, that file's name, and a regular expression whose first match has the id as its group."""
    opening: Mapping[str, str]
    """A headless run's first record. That is all it takes for a parser that follows the log by itself."""
    folder: tuple[str, str] = ("", "")
    """The variable that moves the CLI's folder, and where that is otherwise below HOME."""
    files: tuple[str, ...] = ()
    """Patterns of the JSON Lines logs in that folder."""
    types: Mapping[str, str] = field(default_factory=dict)
    """The types of entry to read there, each with the `type` of the same record in a headless run."""
