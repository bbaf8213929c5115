"""For a host that executes a command itself: its files before, and its result after."""

from __future__ import annotations

import threading
from contextlib import ExitStack
from dataclasses import dataclass, field, replace

from harness.budget.budget import Budget
from harness.contract.checks import check_instance
from harness.contract.command import Command
from harness.contract.errors import HarnessError
from harness.contract.result import RunResult, SubprocOutcome
from harness.contract.spec import AgentOptions, RunSpec
from harness.process.steps import drive
from harness.runner.output import OutputProcessor
from harness.scope.launching import run_environment
from harness.scope.modes import Mode
from harness.scope.planning import make_plan
from harness.scope.scope import Scope

_FEED_BYTES = 1 << 20
# A command that its owner forgets must keep its files as long as the owner lives, not until garbage is collected.
_PREPARED: set[Scope] = set()
_CLEANING_UP = threading.Lock()


def build_command(spec: RunSpec, *, interactive: bool = False) -> Command:
    """The command that `spec` stands for, for a host that will execute it itself. Nothing is touched.

    With `interactive` it is the CLI's terminal interface, and the prompt may be empty. Raises `HarnessError` if the
    spec cannot be honoured. Options that need harness to run the command, such as limits, are named in `warnings`.
    """
    mode: Mode = "external-terminal" if interactive else "external"
    plan = make_plan(spec, mode)
    return Scope(plan.spec, mode).external_command(plan)


@dataclass(frozen=True)
class PreparedCommand:
    """A command whose files exist. As a context manager, it cleans up at the end of the block."""

    command: Command
    _scope: Scope = field(repr=False)

    def __enter__(self) -> PreparedCommand:
        return self

    def __exit__(self, *_: object) -> None:
        cleanup_command(self)


def prepare_command(command: Command) -> PreparedCommand:
    """Create the command's files and lease its workdir, until `cleanup_command` or the death of this process.

    Raises `instruction-conflict` if another run has leased the workdir, and then leaves nothing behind.
    """
    check_instance("command", command, Command)
    with ExitStack() as on_failure:
        scope = on_failure.enter_context(Scope(AgentOptions(), "external"))
        _, ready = drive(scope.hand_over(command))
        on_failure.pop_all()
    _PREPARED.add(scope)
    return PreparedCommand(ready, scope)


def cleanup_command(prepared: PreparedCommand) -> None:
    """Give back what `prepare_command` took. End the command's processes first. A second call does nothing.

    Raises `instruction-conflict`, naming both versions, if an edit to a leased file could not be merged.
    """
    check_instance("prepared", prepared, PreparedCommand)
    with _CLEANING_UP:
        if (scope := prepared._scope) not in _PREPARED:
            return
        _PREPARED.remove(scope)
        drive(scope.close())
    if scope.holdings.conflicts:
        raise HarnessError("instruction-conflict", "\n".join(scope.holdings.conflicts))


def parse_output(spec: RunSpec, outcome: SubprocOutcome, *, command: Command | None = None) -> RunResult:
    """The result of a command that a host executed, from the output that it captured.

    Some CLIs write their usage to the command's private folder or under its `run_id`. For those, pass the
    `command`, and call this before `cleanup_command`. Output that shows a failure gives a failed result, and raises
    nothing.
    """
    plan = make_plan(spec, "external")
    check_instance("outcome", outcome, SubprocOutcome)
    if command is not None:
        check_instance("command", command, Command)
        plan = replace(plan, command=command)
    reading = OutputProcessor(plan, run_environment(plan), Budget.capped_by(spec), listening=False)
    for stream, text in (("stdout", outcome.stdout), ("stderr", outcome.stderr)):
        output = text.encode(errors="replace")
        for start in range(0, len(output), _FEED_BYTES):
            reading.feed(stream, output[start : start + _FEED_BYTES])  # type: ignore[arg-type]
    if outcome.stdout_truncated:
        reading.parser.partial = True
        reading.parser.warned("stdout was truncated, so this result may be incomplete; raise max_output_bytes")
    reading.close(outcome.exit_code)
    return reading.result(outcome, None)
