"""Reaching this user's keepers from any process: to list their runs, to cancel one, or to end a hold."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from harness.contract.checks import invalid
from harness.contract.errors import HarnessError
from harness.process.folders import state_folder
from harness.process.keeper.control import NAME_LENGTH, Doors
from harness.process.keeper.wire import DOOR_VERSION

if TYPE_CHECKING:
    from harness.process.keeper.wire import About, Message

# A keeper answers at once, unless it is suspended or is giving up on a process that will not die.
_PATIENCE_SECONDS = 15
_GONE = (FileNotFoundError, ConnectionError)


@dataclass(frozen=True)
class LiveRun:
    id: str
    harness: str | None
    """None for a command that is no agent's run, as from `run_subprocess`."""
    program: str
    workdir: str
    age_seconds: float
    processes: int
    memory_bytes: int
    """The resident memory of those processes, added up."""


class Visit:
    """A conversation with the keeper at one door, for the length of a `with` block."""

    def __init__(self, door: str, seconds: float | None = None) -> None:
        """Raises one of `_GONE` if the keeper has."""
        with Doors(str(state_folder())) as doors:
            self._channel = doors.knock(door, seconds)
        self.messages = self._receive()

    def __enter__(self) -> Visit:
        return self

    def __exit__(self, *_: object) -> None:
        self._channel.hang_up()

    def greeting(self) -> About:
        for _, version, about in self.messages:
            if version > DOOR_VERSION:
                message = f"a newer harness has a live run: it speaks version {version}, and this one {DOOR_VERSION}"
                raise HarnessError("unsupported-capability", message)
            return about  # type: ignore[no-any-return]
        raise ConnectionResetError

    def tell(self, *message: object) -> None:
        self._channel.send(*message)

    def _receive(self) -> Iterator[Message]:
        while self._channel.is_open:
            yield from self._channel.receive()


def live_runs() -> dict[str, LiveRun]:
    """The runs by their doors, oldest first."""
    with Doors(str(state_folder())) as doors:
        names = doors.names()
    found = {}
    for door in names:
        with suppress(*_GONE, TimeoutError), Visit(door, _PATIENCE_SECONDS) as visit:
            if (about := visit.greeting())["program"] is not None:
                found[door] = LiveRun(**about)  # type: ignore[arg-type]
    return dict(sorted(found.items(), key=lambda entry: -entry[1].age_seconds))


def cancel_run(id_or_prefix: str) -> LiveRun:
    """End a run as its own `cancel` would, and wait until its tree is empty and its files are restored."""
    matches = {door: run for door, run in live_runs().items() if id_or_prefix and run.id.startswith(id_or_prefix)}
    if len(matches) != 1:
        problem = f"begins the ids of {len(matches)} runs" if matches else "is the id of no live run"
        invalid("ID", f"{id_or_prefix!r} {problem}. See `harness ps`.")
    [(door, run)] = matches.items()
    with suppress(*_GONE), Visit(door) as visit:
        visit.greeting()
        visit.tell("stop", "cancelled", "it was cancelled by `harness kill`")
        next(visit.messages, None)
    return run


def release_hold(token: str) -> list[str]:
    """End the hold whose door is `token`, if it is still there. Returns what could not be given back."""
    if not re.fullmatch(f"[0-9a-f]{{{NAME_LENGTH}}}", token):
        invalid("TOKEN", f"{token!r} is not one that `harness prepare` printed")
    with suppress(*_GONE), Visit(token) as visit:
        if visit.greeting()["program"] is not None:
            invalid("TOKEN", f"{token} is a run's id. `harness kill` takes those.")
        visit.tell("release")
        return [conflict for _, report in visit.messages for conflict in report.get("conflicts", ())]
    return []
