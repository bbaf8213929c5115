"""One scenario on one harness: its runs, and what is expected of them.

The right answer is always the scripted model's own record.
"""

from __future__ import annotations

import reprlib
from collections.abc import Callable, Collection, Mapping, Sequence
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
from harness.rehearsal import Rehearsal, allow_shell, rehearse
from harness.runner.running import Run
from harness.scope.planning import make_plan
from harness.scripted_model import LedgerEntry, Request
from harness.verification.scenarios.workdir import Workdir

# No passing run waits for this, so it can be long enough for a loaded machine.
TIMEOUT_SECONDS = 150
PROMPT = "Do as the script says."
REPOSITORY_RULE = "The house rule of this repository is to name things well."

RunFunction = Callable[[RunSpec], tuple[RunResult, list[Event] | None]]
"""Runs a spec. The Events are None if it has no way to see them."""

_brief = reprlib.Repr()
_brief.maxstring = _brief.maxother = 400
_brief.maxlist = 12


@runtime_checkable
class WithoutShell(Protocol):
    """The adapter of an agent that has no shell. It names the replies that a scenario uses instead."""

    def search_step(self, words: str) -> Step: ...

    def patch_step(self, path: str, old_text: str, new_text: str) -> Step: ...


def run_with_events(spec: RunSpec) -> tuple[RunResult, list[Event]]:
    """`run`, except that time is up as soon as the CLI retries a failed model call, which some do for minutes."""
    events: list[Event] = []

    def listen(event: Event) -> None:
        events.append(event)
        if event.kind == "warning" and event.failure:
            run.stop("wall", "it ran out of time")

    run = Run(spec, [listen])
    return drive(run.steps()), events


@dataclass(frozen=True)
class ObservedRun:
    """One run, from both sides: what harness reported, and what the model was asked and served meanwhile."""

    spec: RunSpec
    result: RunResult
    events: list[Event] | None
    requests: list[Request]
    ledger: list[LedgerEntry]

    def counts(self) -> list[tuple[str, int | None, int]]:
        """Each kind of token: its name, the count reported, and the count served."""
        result, served = self.result, sum((entry.spend for entry in self.ledger), Spend())
        return [
            ("tokens_in", result.tokens_in, served.tokens_in or 0),
            ("tokens_out", result.tokens_out, served.tokens_out or 0),
            ("usage.cache_read", result.usage.cache_read, served.cache_read or 0),
            ("usage.cache_write", result.usage.cache_write, served.cache_write or 0),
            ("usage.reasoning", result.usage.reasoning, served.reasoning or 0),
        ]


class ScenarioRun:
    """A failed expectation is noted and the scenario goes on, so that one run tells all that it can."""

    workdir: Workdir

    def __init__(self, adapter: Adapter, folder: Path, run_function: RunFunction = run_with_events) -> None:
        self.adapter = adapter
        self.capabilities = adapter.capabilities()
        self.problems: list[str] = []
        self.refusals: list[str] = []
        """What the adapter refused by name, which it may."""
        self._folder, self._run_function = folder, run_function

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
        own_instructions = dict.fromkeys(self.adapter.instruction_files[-1:], f"{REPOSITORY_RULE}\n")
        contents = {"README.md": "# A project\n", **own_instructions, **(files or {})}
        self.workdir = Workdir.create(self._folder / "project", contents, repository=repository)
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

    def run(self, spec: RunSpec, script: Sequence[Step]) -> ObservedRun:
        with rehearse(spec, script) as rehearsal:
            return self.run_in(rehearsal)

    def run_in(self, rehearsal: Rehearsal, **changes: Any) -> ObservedRun:
        """One more run in a rehearsal, with these changes to its spec."""
        model, spec = rehearsal.model, replace(rehearsal.spec, **changes)
        asked, served = len(model.requests), len(model.ledger)
        result, events = self._run_function(spec)
        return ObservedRun(spec, result, events, model.requests[asked:], model.ledger[served:])

    def expect(self, holds: object, expected: str, seen: object) -> bool:
        if not holds:
            self.problems.append(f"expected {expected}, saw {_brief.repr(seen)}")
        return bool(holds)

    def expect_equal(self, name: str, expected: object, seen: object) -> bool:
        return self.expect(seen == expected, f"{name} to be {_brief.repr(expected)}", seen)

    def expect_success(self, run: ObservedRun) -> bool:
        """An `ok` run that spent what the model served. If it is not `ok`, nothing else is worth saying."""
        if not self.expect(run.result.ok, "the run to succeed", str(run.result.failure)):
            return False
        self._expect_sound_report(run)
        self._expect_tokens(run)
        self._expect_cost(run)
        return True

    def expect_failure(self, run: ObservedRun, kind: str) -> bool:
        """A run that failed in this way, and claims no more than was served."""
        failure = run.result.failure
        if not self.expect(
            failure and failure.kind == kind, f"a failure of the kind {kind!r}", failure and str(failure)
        ):
            return False
        self._expect_sound_report(run)
        self._expect_no_more_than_served(run)
        return True

    def expect_sent(self, run: ObservedRun, name: str, text: str) -> None:
        """`text` was in a request for the agent's own work, whole and unaltered."""
        sent = [request.text for request in run.requests if not self.adapter.is_side_call(request.tools, request.text)]
        if not any(text in request for request in sent):
            lines, received = text.splitlines(), {line for request in sent for line in request.splitlines()}
            seen = f"{len(received.intersection(lines))} of its {len(lines)} lines in {len(sent)} requests"
            self.problems.append(f"expected {name} ({text[:30]!r}...) to reach the model, saw {seen}")

    def expect_input_sent(self, run: ObservedRun) -> None:
        """The prompt and the instructions arrived, and did not hide the repository's own."""
        self.expect_sent(run, "the prompt", run.spec.prompt)
        if run.spec.instructions:
            self.expect_sent(run, "the instructions", run.spec.instructions)
        for name in self.adapter.instruction_files[-1:]:
            self.expect_sent(run, f"the repository's {name}", REPOSITORY_RULE)

    def expect_workdir_untouched(self, *, but: Collection[str] = ()) -> None:
        changes = [name for name in self.workdir.changes() if name not in but]
        self.expect(not changes, "nothing else to change in the workdir", changes)

    def expect_answer(self, run: ObservedRun, answer: str) -> None:
        self.expect_equal("the final text", answer, run.result.text and run.result.text.strip())
        if (events := self._claimed_events(run)) is not None:
            said = "".join(event.text or "" for event in events if event.kind == "text")
            self.expect(answer in said, f"text Events that say {answer!r}", said)

    def expect_tool_events(self, run: ObservedRun, command: str) -> None:
        if (events := self._claimed_events(run)) is None:
            return
        calls = [event for event in events if event.kind == "tool_call"]
        ours = [call for call in calls if call.tool and command in str(call.input)]
        if self.expect(
            len(ours) == 1, f"one tool_call Event with the input {command!r}", [call.input for call in calls]
        ):
            returned = [event.call_id for event in events[events.index(ours[0]) :] if event.kind == "tool_result"]
            self.expect(returned.count(ours[0].call_id) == 1, f"then one tool_result for {ours[0].call_id!r}", returned)

    def _claimed_events(self, run: ObservedRun) -> list[Event] | None:
        return run.events if self.capabilities.supports("events") else None

    def _expect_sound_report(self, run: ObservedRun) -> None:
        result = run.result
        self.expect_equal("parse_error", None, result.parse_error)
        if run.events is None:
            return
        kinds = [event.kind for event in run.events if event.kind != "other"]
        self.expect(kinds.count("finished") == 1 and kinds[-1] == "finished", "one `finished` Event, last", kinds)
        if result.ok and self.capabilities.supports("events"):
            self.expect(kinds.count("started") == 1, "one `started` Event", kinds)
        added = sum((event.spend for event in run.events if event.spend), Spend())
        reported = (result.tokens_in or 0, result.tokens_out or 0)
        self.expect_equal("the sum of the usage Events", reported, (added.tokens_in or 0, added.tokens_out or 0))

    def _expect_tokens(self, run: ObservedRun) -> None:
        must_be_exact = self.capabilities.features["tokens"] == "native"
        if must_be_exact:
            self.expect_equal("usage.partial", False, run.result.usage.partial)
        elif run.result.usage.partial:
            self._expect_no_more_than_served(run)
            return
        for name, reported, served in run.counts():
            if reported is not None or (must_be_exact and name.startswith("tokens")):
                self.expect_equal(name, served, reported)

    def _expect_no_more_than_served(self, run: ObservedRun) -> None:
        for name, reported, served in run.counts():
            self.expect((reported or 0) <= served, f"{name} to be at most {served}", reported)

    def _expect_cost(self, run: ObservedRun) -> None:
        if self.capabilities.supports("cost"):
            self.expect(run.result.cost_usd, "a cost", run.result.cost_usd)
        if self.capabilities.features["cost"] == "native":
            self.expect_equal("cost_source", "reported", run.result.cost_source)
