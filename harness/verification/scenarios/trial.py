"""One scenario's attempt on one harness: its runs, and what was found wrong with them."""

from __future__ import annotations

import reprlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

from harness.adapters import Adapter
from harness.contract.errors import HarnessError
from harness.contract.events import Event
from harness.contract.result import RunResult
from harness.contract.script import Say, Shell, Step
from harness.contract.spec import RunSpec
from harness.contract.usage import Spend
from harness.process.steps import drive
from harness.rehearsal.staging import Rehearsal, allow_shell, rehearse
from harness.runner.running import Run
from harness.scope.planning import make_plan
from harness.scripted_model import LedgerEntry, Request
from harness.verification.scenarios.workdir import Workdir

# No passing run waits for this, so it can be long enough for a loaded machine.
TIMEOUT_SECONDS = 150
PROMPT = "Do as the script says."
HOUSE_RULE = "The house rule of this repository is to name things well."

Performer = Callable[[RunSpec], tuple[RunResult, list[Event] | None]]
"""Runs a spec. The Events are None if it has no way to see them."""

_brief = reprlib.Repr()
_brief.maxstring = _brief.maxother = 400
_brief.maxlist = 12


@runtime_checkable
class WithoutShell(Protocol):
    """The adapter of an agent that has no shell. It names the replies that a scenario uses instead."""

    def search_step(self, words: str) -> Step: ...

    def patch_step(self, path: str, old_text: str, new_text: str) -> Step: ...


def perform(spec: RunSpec) -> tuple[RunResult, list[Event]]:
    """`run`, except that time is up as soon as the CLI retries a refused key, which some do for minutes."""
    events: list[Event] = []

    def listen(event: Event) -> None:
        events.append(event)
        if event.kind == "warning" and (event.text or "").startswith("retrying after auth"):
            run.process.stop("wall", "it ran out of time")

    run = Run(make_plan(spec), [listen])
    return drive(run.steps()), events


@dataclass(frozen=True)
class Take:
    """One run, from both sides: what harness reported, and what the model was asked and served meanwhile."""

    spec: RunSpec
    result: RunResult
    events: list[Event] | None
    requests: list[Request]
    ledger: list[LedgerEntry]

    @property
    def served(self) -> Spend:
        return sum((entry.spend for entry in self.ledger), Spend(0, 0, 0, 0, 0))


class Trial:
    """A failed expectation is noted and the scenario goes on, so that one run tells all that it can."""

    workdir: Workdir

    def __init__(self, adapter: Adapter, folder: Path, performer: Performer = perform) -> None:
        self.adapter = adapter
        self.capabilities = adapter.capabilities()
        self.problems: list[str] = []
        self.refusals: list[str] = []
        """What the adapter refused by name, which it may."""
        self._folder, self._perform = folder, performer

    @property
    def calls_tools(self) -> bool:
        """If not, the CLI finds commands in the model's text, and its turn ends with them."""
        return not (self.has_shell and isinstance(self.adapter.shell_step(Shell("true")), Say))

    @property
    def has_shell(self) -> bool:
        return not isinstance(self.adapter, WithoutShell)

    def harmless_step(self, command: str) -> Step:
        """A tool call that has `command` in its input, and changes nothing."""
        return self.adapter.search_step(command) if isinstance(self.adapter, WithoutShell) else Shell(command)

    def begin(self, files: Mapping[str, str] | None = None, *, repository: bool = True) -> RunSpec:
        """Make the workdir, and a plain spec that may run shell commands in it."""
        # The CLI's last choice of instruction file is the one that a new file would hide.
        own_instructions = dict.fromkeys(self.adapter.instruction_files[-1:], f"{HOUSE_RULE}\n")
        contents = {"README.md": "# A project\n", **own_instructions, **(files or {})}
        self.workdir = Workdir(self._folder / "project", contents, repository=repository)
        return allow_shell(RunSpec(self.adapter.name, PROMPT, self.workdir.path, timeout_seconds=TIMEOUT_SECONDS))

    def unless_refused(self, spec: RunSpec, **change: Any) -> RunSpec:
        """`spec` with a new prompt or instructions, or as it was if the adapter refuses them by name."""
        changed = replace(spec, **change)
        try:
            make_plan(changed)
        except HarnessError as refusal:
            if not refusal.message.startswith(("prompt", *change)):  # Instructions may travel in the prompt.
                raise
            self.refusals.append(refusal.message)
            return spec
        return changed

    def play(self, spec: RunSpec, script: Sequence[Step]) -> Take:
        with rehearse(spec, script) as rehearsal:
            return self.take(rehearsal)

    def take(self, rehearsal: Rehearsal, **changes: Any) -> Take:
        """One more run in a rehearsal, with these changes to its spec."""
        model, spec = rehearsal.model, replace(rehearsal.spec, **changes)
        asked, served = len(model.requests), len(model.ledger)
        result, events = self._perform(spec)
        return Take(spec, result, events, model.requests[asked:], model.ledger[served:])

    def expect(self, holds: object, expected: str, seen: object) -> bool:
        if not holds:
            self.problems.append(f"expected {expected}, saw {_brief.repr(seen)}")
        return bool(holds)

    def expect_equal(self, name: str, expected: object, seen: object) -> bool:
        return self.expect(seen == expected, f"{name} to be {_brief.repr(expected)}", seen)
