"""The owner of everything that lasts as long as one job.

A job is a run, a session, a terminal, a prepared command, a batch's attempt, or the run of a workflow or a skill.
Each has one Scope, and each agent that it starts is a job with a child Scope, which charges its parent's budget.

    made ──> opening ──> working ──> closing ──> closed

Making a scope checks the options against the table in `modes.py`, and touches nothing. Opening takes only what the
options ask for, in this order: a private folder, the workspace, the sandbox, the gateway, the record. While it works,
every process of the job, an agent or one of the user's own commands, is made by `_own`. Closing gives everything back
in reverse, also after a failure halfway through opening.

No step relies on the caller staying alive. Folders and leases are held by keepers, which give them back when the
caller dies, once the processes that use them have ended. A record that is never finished reads as interrupted.

Whatever waits is written as `Steps`, so blocking code, asyncio and trio share it. End the job's processes before you
close its scope, since an agent saves state on SIGTERM.
"""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar, Unpack

from harness.adapters._registry import get_adapter
from harness.budget.budget import Budget
from harness.contract.checks import invalid
from harness.contract.command import Command, CommandFile
from harness.contract.errors import HarnessError
from harness.contract.events import Event
from harness.contract.result import RunResult, SubprocOutcome
from harness.contract.sandbox import Sandbox, sandbox_of
from harness.contract.spec import AgentOptions, RunSpec, StrPath
from harness.process.folders import scratch_folder
from harness.process.keeper.wire import LEASE_VARIABLE
from harness.process.launch import Launch, check_folder
from harness.process.owned import OwnedProcess
from harness.process.steps import Offload, Steps, T, drive
from harness.process.subprocesses import SubprocessOptions, command_launch, run_to_end
from harness.scope.holdings import Holdings
from harness.scope.launching import check_resumed_folder, located, make_launch
from harness.scope.modes import Mode, check_mode, has_gateway, is_tracked
from harness.scope.planning import Plan, requested_model
from harness.workspace.environment import REPOSITORY_VARIABLES, git_ceiling

if TYPE_CHECKING:
    from harness.model_server.upstream import Upstream
    from harness.records.writing import RecordWriter
    from harness.sandbox.container.container import Container, TaskSettings
    from harness.scope.agent_confinement import AgentConfinement
    from harness.scope.cli_setup import CliSetup
    from harness.scope.confinement import Confinement
    from harness.scope.endpoint import AgentEndpoint
    from harness.scope.telemetry import Telemetry
    from harness.scope.tracking import Tracking

Spec = TypeVar("Spec", bound=AgentOptions)


class Scope:
    """Close it with `with`, `async with` or `enclose`."""

    def __init__(
        self, options: AgentOptions, mode: Mode, *, parent: Scope | None = None, budget: Budget | None = None
    ) -> None:
        """Refuses an option that `mode` cannot honour. Without a `budget`, the job is held to the options' caps."""
        self.options, self.mode = options, mode
        self.warnings = check_mode(options, mode)
        above = parent.budget if parent else None
        self.budget: Budget = budget or Budget.capped_by(options, parent=above)
        self.endpoint: AgentEndpoint | None = parent.endpoint if parent else None
        self.confinement: AgentConfinement | None = parent.confinement if parent else None
        self.container: Container | None = parent.container if parent else None
        """An attempt's, which its commands and its agent share."""
        self.record: RecordWriter | None = None
        self.telemetry = _telemetry() if "logging" in sys.modules else None
        self.tracking: Tracking | None = None
        self.holdings: Holdings = Holdings(parent.holdings if parent else None)
        self.resources = ExitStack()
        """Whatever else must be closed with the job, and can be without waiting."""
        self._parent = parent
        self._confinements_of_commands: list[Confinement] = []

    # Opening.

    def private_folder(self, files: Mapping[str, str] | None = None) -> Steps[Path]:
        """A temporary folder with these files in it, which is removed even if this process is killed."""
        folder = scratch_folder(os.urandom(8).hex())
        yield from self.holdings.hold_folder(folder, files or {})
        return folder

    def open_workspace(self, spec: Spec, workdir: StrPath, cancel: threading.Event | None = None) -> Steps[Spec]:
        """Track `workdir`, or a copy or a worktree of it, if the options say so. Returns the spec to plan from."""
        if not is_tracked(self.options):
            return spec
        from harness.scope.tracking import Tracking

        self.tracking = tracking = Tracking(self.options, Path(os.path.abspath(workdir)))
        yield from tracking.open((yield from self.private_folder()), cancel)
        return tracking.configure(spec)

    def open_container(
        self,
        sandbox: Sandbox,
        task: TaskSettings,
        workdir: Path,
        agent: Launch | None = None,
        cancel: threading.Event | None = None,
    ) -> Steps[Container]:
        """Start the one container for this job's sandboxed commands, and for a child job that launches `agent`."""
        from harness.sandbox.container.container import EMPTY_FILE, Container

        self.container = container = Container(sandbox, (yield from self.private_folder({EMPTY_FILE: ""})), task)
        self.holdings.closings.append(container.close)
        yield from container.start_for(workdir, agent, cancel)
        return container

    def set_up_agent(
        self,
        harness: str,
        spec: Spec,
        stand_in: Upstream | None = None,
        *,
        resumed: str | None = None,
        is_ephemeral: bool = False,
    ) -> Steps[Spec]:
        """Open the sandbox and the gateway that `spec` asks for, unless the parent has. Returns the spec to plan from.

        Either gives the CLI a private folder, so we keep its history for `resume`, with that of the session `resumed`.
        That is not done for an ephemeral session, a batch, or a replay, whose `stand_in` answers for the model.
        """
        is_kept = not (is_ephemeral or stand_in or (self._parent and self._parent.mode == "batch"))
        if self.confinement is None and (sandbox := sandbox_of(spec.sandbox)):
            confinement = yield from self._open_sandbox(harness, sandbox)
            self._open_conversation(confinement, resumed, is_kept=is_kept)
            spec = confinement.configure(spec)
        if self.endpoint is None and has_gateway(spec):
            endpoint = yield from self._open_endpoint(harness, spec, stand_in)
            self._open_conversation(endpoint.setup, resumed, is_kept=is_kept)
            if self.confinement:
                self.confinement.lead_to(endpoint, is_rehearsal=spec.rehearse is not False)
            spec = endpoint.setup.configure(spec)
        return spec

    def hold_files_of(self, setup: CliSetup) -> Steps[None]:
        yield from self.holdings.hold_folder(setup.folder, setup.files)

    def open_agent_record(self, spec: RunSpec, plan: Plan, kind: str = "run", **more: object) -> Steps[None]:
        """Open the record, if `spec` asks for one. It describes that spec, and not what the gateway made of it.

        `more` goes into its index. If that has a `cli_version`, the CLI is not asked for one.
        """
        if spec.record in (None, False) and not self.tracking:
            return
        from harness.scope.cli_version import cli_version, cli_version_outside_sandbox
        from harness.scope.spec_data import describe_spec

        model = self.endpoint.model if self.endpoint else requested_model(plan.spec)
        about = describe_spec(spec) | {"model": model, "workdir": str(plan.command.cwd)}
        if "cli_version" not in more:
            launch, ask = make_launch(plan), cli_version_outside_sandbox if spec.sandbox else cli_version
            yield Offload(lambda: about.update(cli_version=ask(plan.adapter, launch)))
        if self.tracking and self.options.workspace:
            about |= {"workdir": str(self.tracking.workdir), "worked_in": str(plan.command.cwd)}
        record = self.open_record(spec.record, plan.command.run_id, kind, about | more)
        if self.tracking:
            yield from self.tracking.begin(record.folder)

    def open_record(
        self, under: StrPath | bool | None, run_id: str, kind: str, about: Mapping[str, Any], *, again: bool = False
    ) -> RecordWriter:
        from harness.records.writing import RecordWriter

        self.record = self.resources.enter_context(RecordWriter(under, run_id, kind=kind, about=about, again=again))
        if self.endpoint:
            from harness.records.calls import CallLog

            self.endpoint.gateway.log = CallLog(self.record.model_call)
            self.resources.callback(self.endpoint.gateway.close)  # First, so that the record gets its last calls.
        return self.record

    # Working.

    def warn(self, *warnings: str) -> None:
        """Add to the warnings of this job and of the jobs that it is part of, unless they are there already."""
        self.warnings += [warning for warning in dict.fromkeys(warnings) if warning not in self.warnings]
        if self._parent:
            self._parent.warn(*warnings)

    def begin_work(self, plan: Plan) -> None:
        """An agent begins a run, which `finish` ends, or a turn."""
        if self.telemetry:
            self.telemetry.begin(plan, self.endpoint.model if self.endpoint else requested_model(plan.spec))

    def note_session(self, session_id: str | None) -> None:
        """The CLI has named its session. A later job finds a conversation that we keep by that."""
        home = self.endpoint.setup if self.endpoint else self.confinement
        if session_id and home and (conversation := home.conversation):
            with self._keeping_conversation():
                conversation.add_session(session_id)

    def agent_process(self, launch: Launch) -> OwnedProcess:
        """The agent's process tree, for the caller to start and close. Its output goes into the nearest record."""
        record = self.record or (self._parent and self._parent.record)
        if self.endpoint:
            launch = replace(launch, env=self.endpoint.agent_environment(launch.env))
        return self._own(replace(launch, on_chunk=record.output) if record else launch, self.confinement)

    def run_command(
        self,
        argv: Sequence[StrPath],
        *,
        cwd: StrPath,
        file_variables: Mapping[str, str] | None = None,
        sandbox: Sandbox | bool = False,
        **options: Unpack[SubprocessOptions],
    ) -> Steps[SubprocOutcome]:
        """Run one of the user's own commands. Each of `file_variables` is set to a private file with that JSON.

        With `sandbox` it can write in `cwd`, and reaches no model. Commands with equal sandboxes share a HOME.
        """
        if confinement := (yield from self._confinement_of_commands(sandbox)):
            options["extra_env"] = {**confinement.environment, **(options.get("extra_env") or {})}
            options["inherit_env"] = False
        launch = command_launch(argv, cwd, options, without=REPOSITORY_VARIABLES)
        if file_variables:
            folder = scratch_folder(os.urandom(8).hex(), confinement.private_env if confinement else None)
            files = {name: CommandFile(folder / f"{name}.json", text) for name, text in file_variables.items()}
            paths = {name: str(file.path) for name, file in files.items()}
            launch = replace(launch, env={**launch.env, **paths}, files=list(files.values()), scratch=folder)
        outcome = yield from run_to_end(self._own(launch, confinement))
        if self.telemetry:
            self.telemetry.command_ended(launch.argv[0], outcome)
        return confinement.added_to(outcome) if confinement else outcome

    def external_command(self, plan: Plan) -> Command:
        """The agent's command, for a host that will start it."""
        check_resumed_folder(plan, plan.spec.resume)
        return replace(plan.command, warnings=(*self.warnings, *plan.command.warnings))

    def hand_over(self, command: Command, host_pid: int | None = None) -> Steps[tuple[str, Command]]:
        """Make a command's files and lease its workdir. Returns the lease's token, and the command to execute.

        With `host_pid` they outlast this scope and this process, until that one dies or the token is released.
        """
        check_folder("workdir", command.cwd)
        held = Launch(argv=(), cwd=command.cwd, leases_cwd=True, files=command.files, scratch=command.scratch)
        link = yield from self.holdings.hold(replace(held, host_pid=host_pid))
        command, leased = located(command), next(map(Path, link.leased_files), None)
        env = {**command.env, LEASE_VARIABLE: link.lease_token}
        return link.control_name, replace(command, env=env, instructions_file=leased)

    def emit(self, event: Event) -> None:
        if self.record:
            self.record.event(event)
        if self.telemetry:
            self.telemetry.event(event)

    def keep_changes(self, result: RunResult, *, undo: bool = False) -> Steps[None]:
        """Before `finish`, once the job's processes are closed: a leased file is the user's own again only then."""
        if self.tracking:
            try:
                yield from self.tracking.finish(undo=undo or (self.options.undo_on_failure and not result.ok))
            finally:
                self.warn(*self.tracking.warnings)

    def finish(self, result: RunResult, **more: object) -> RunResult:
        """Record the job's result, with `more` beside its fields. Returns it with the scope's warnings and changes."""
        if self.tracking:
            result = self.tracking.added_to(result)
        if self.confinement:
            result = self.confinement.added_to(result)
        if self.telemetry:
            self.telemetry.end(result)
        if self.record:
            self.record.finish({**self.with_warnings(result).to_dict(), **more})
        return self.with_warnings(result)

    def with_warnings(self, result: RunResult) -> RunResult:
        ours = [*self.warnings, *(self.record.warnings if self.record else ())]
        ours = [warning for warning in ours if warning not in result.warnings]
        return replace(result, warnings=[*result.warnings, *ours]) if ours else result

    # Closing.

    def enclose(self, work: Steps[T]) -> Steps[T]:
        """Do `work`, and then close. If it is refused, its record is removed."""
        try:
            return (yield from work)
        except HarnessError:
            if self.record:
                self.record.discard()
            raise
        finally:
            yield from self.close()

    def close(self) -> Steps[None]:
        """Give everything back, even if this is interrupted or cancelled. It may be called again."""
        try:
            if self.telemetry:
                self.telemetry.end(None)
            self.resources.close()
        finally:
            yield from self.holdings.release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        drive(self.close())

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        from harness.process.steps_async import drive_async

        await drive_async(self.close())

    def _open_sandbox(self, harness: str, sandbox: Sandbox) -> Steps[AgentConfinement]:
        from harness.scope.agent_confinement import AgentConfinement

        self.confinement = confinement = AgentConfinement(get_adapter(harness), self.options, sandbox, self.container)
        yield from self.holdings.hold_folder(confinement.folder, confinement.files)
        self.holdings.closings.append(confinement.close)
        self.warn(*confinement.notes)
        return confinement

    def _open_endpoint(self, harness: str, spec: AgentOptions, stand_in: Upstream | None) -> Steps[AgentEndpoint]:
        from harness.scope.endpoint import AgentEndpoint

        self.endpoint = endpoint = AgentEndpoint(harness, spec, stand_in)
        yield Offload(lambda: endpoint.start(self.resources))
        yield from self.hold_files_of(endpoint.setup)
        self.warn(*endpoint.setup.warnings)
        return endpoint

    def _open_conversation(self, home: CliSetup | AgentConfinement, resumed: str | None, *, is_kept: bool) -> None:
        if resumed:
            try:
                home.keep_conversation(self.resources, resumed)
            except OSError as error:
                invalid("resume", f"cannot open the conversation: {error}")
        elif is_kept:
            with self._keeping_conversation():
                home.keep_conversation(self.resources)

    @contextmanager
    def _keeping_conversation(self) -> Iterator[None]:
        """A full or read-only disk, or a user with no home, is no reason to fail the job."""
        try:
            yield
        except (OSError, HarnessError) as error:
            self.warn(f"the conversation cannot be kept for `resume`: {error}")

    def _confinement_of_commands(self, option: Sandbox | bool) -> Steps[Confinement | None]:
        if (sandbox := sandbox_of(option)) is None:
            return None
        from harness.scope.confinement import Confinement

        for confinement in self._confinements_of_commands:
            if confinement.sandbox == sandbox:
                return confinement
        confinement = Confinement(sandbox, self.options.env, self.container)
        yield from self.holdings.hold_folder(confinement.folder, confinement.files)
        self._confinements_of_commands.append(confinement)
        return confinement

    def _record_folders(self) -> list[Path]:
        """Those of this job and the jobs that it is part of, and the folders in which other records lie beside them."""
        own = [self.record.folder, self.record.folder.parent] if self.record else []
        return own + (self._parent._record_folders() if self._parent else [])

    def _own(self, launch: Launch, confinement: Confinement | None) -> OwnedProcess:
        """Every agent and command of the user's starts here, and gets its last change. Our own git does not."""
        if self.telemetry:
            self.telemetry.launching(launch)
        launch = replace(launch, env={**launch.env, **git_ceiling(launch.cwd, launch.env)})
        return confinement.process(launch, self._record_folders()) if confinement else OwnedProcess(launch)


def _telemetry() -> Telemetry | None:
    from harness.scope.telemetry import Telemetry, is_wanted

    return Telemetry() if is_wanted() else None
