"""For a host that executes a command itself: its files before, and its result after."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from pathlib import Path

from harness.contract.checks import check_instance
from harness.contract.command import Command
from harness.contract.errors import HarnessError
from harness.contract.result import RunResult, SubprocOutcome
from harness.contract.spec import RunSpec
from harness.process.holding import Hold
from harness.process.keeper.wire import LEASE_VARIABLE
from harness.process.launch import check_folder
from harness.process.link import KeeperLink
from harness.runner.output import OutputProcessor
from harness.scope.launching import command_environment, locate, run_environment
from harness.scope.planning import make_plan

_FEED_BYTES = 1 << 20


@dataclass(frozen=True)
class PreparedCommand:
    """A command whose files exist. As a context manager, it cleans up at the end of the block."""

    command: Command
    _hold: Hold = field(repr=False)

    def __enter__(self) -> PreparedCommand:
        return self

    def __exit__(self, *_: object) -> None:
        cleanup_command(self)


def prepare_command(command: Command) -> PreparedCommand:
    """Create the command's files and lease its workdir, until `cleanup_command` or the death of this process."""
    check_instance("command", command, Command)
    check_folder("workdir", command.cwd)
    hold = Hold(workdir=command.cwd, files=command.files, scratch=command.scratch)
    return PreparedCommand(ready_command(command, hold.link), hold)


def ready_command(command: Command, holder: KeeperLink) -> Command:
    """The command as it must be executed while `holder` has its files."""
    executable, path_addition = locate(command.cmd, command_environment(command))
    return replace(
        command,
        cmd=executable if path_addition else command.cmd,
        env={**command.env, **path_addition, LEASE_VARIABLE: holder.lease_token},
        instructions_file=next(map(Path, holder.leased_files), None),
    )


def cleanup_command(prepared: PreparedCommand) -> None:
    """Give back what `prepare_command` took. End the command's processes first. A second call does nothing.

    Raises `instruction-conflict`, naming both versions, if an edit to a leased file could not be merged.
    """
    check_instance("prepared", prepared, PreparedCommand)
    if conflicts := prepared._hold.release():
        raise HarnessError("instruction-conflict", "\n".join(conflicts))


def parse_output(spec: RunSpec, outcome: SubprocOutcome, *, command: Command | None = None) -> RunResult:
    """The result of a command that a host executed, from the output that it captured.

    Some CLIs write their usage to the command's private folder or under its `run_id`. For those, pass the
    `command`, and call this before `cleanup_command`.
    """
    plan = make_plan(spec, "external")
    check_instance("outcome", outcome, SubprocOutcome)
    if command is not None:
        check_instance("command", command, Command)
        plan = replace(plan, command=command)
    reading = OutputProcessor(plan, run_environment(plan), listening=False)
    for stream, text in (("stdout", outcome.stdout), ("stderr", outcome.stderr)):
        output = text.encode(errors="replace")
        for start in range(0, len(output), _FEED_BYTES):
            reading.feed(stream, output[start : start + _FEED_BYTES])  # type: ignore[arg-type]
    if outcome.stdout_truncated:
        reading.parser.partial = True
        reading.parser.warned("stdout was truncated, so this result may be incomplete; raise max_output_bytes")
    reading.close(outcome.exit_code)
    return reading.result(outcome, None)
