"""What every backend is: one protocol's hooks, and the verbs with which it reports to its session."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, Literal

from harness.adapters import Adapter, Draft
from harness.adapters._registry import get_adapter
from harness.adapters._servers import Server
from harness.contract.capabilities import Grade
from harness.contract.events import Event
from harness.contract.failure import Failure
from harness.contract.goal import Goal
from harness.contract.result import RunResult
from harness.parsers import Parser
from harness.parsers._fields import JsonObject, get_dict, text
from harness.process.launch import Launch
from harness.runner.verdict import judge
from harness.scope.launching import make_launch, run_environment
from harness.scope.planning import Plan, plan_options
from harness.sessions.approvals import Approvals, Reply
from harness.sessions.capabilities import SESSION_FEATURES, SessionCapabilities
from harness.sessions.child import Child
from harness.sessions.result import GoalState, LoginChallenge, Message, StopReason, StoredSession
from harness.sessions.spec import SessionSpec, as_run_spec
from harness.sessions.stored import SessionReference, ToolKind
from harness.sessions.supervisor import Supervisor
from harness.sessions.turn_state import TurnState

LoginMethod = Literal["api-key", "device-code", "browser"]

_COMMON_FEATURES: Mapping[str, Grade] = {"follow_up": "native", "goals": "emulated", "output_schema": "emulated"}


class Backend:
    """Speaks one protocol for one session.

    The session owns limits, approvals, results and the order of things. It calls a hook only if `features` claims
    it, and never starts a turn during another. A hook raises `Refused` when the CLI says no.
    """

    name: ClassVar[str]
    harness: ClassVar[str]
    """The one whose protocol this is. Override `serves` for a backend of several."""
    turn_parser: ClassVar[type[Parser] | None] = None
    """What reads a turn, if not the parser of a run."""
    resumes_by_flag: ClassVar[bool] = False
    """The planner passes the id of a resumed session, as for a run. Otherwise the backend does."""
    features: ClassVar[Mapping[str, Grade]] = {}
    """Grades from `SESSION_FEATURES`. Override `capabilities` where they differ by harness."""
    observed: ClassVar[bool] = True
    notes: ClassVar[tuple[str, ...]] = ()
    options_field: ClassVar[str | None] = None
    """The field of SessionSpec that holds its typed options. Those of other backends are refused."""
    when_ephemeral: ClassVar[Mapping[str, Grade]] = {}
    """The grades that are lower in a session that stores nothing."""
    keeps_time: ClassVar[bool] = False
    """`take_turn` enforces the turn's timeout itself."""

    def __init__(self, spec: SessionSpec) -> None:
        """Refuse what cannot be honoured. Nothing is started or touched yet."""
        self.spec = spec
        self.supervisor = Supervisor(spec.request_timeout_seconds)
        self.approvals = Approvals(spec, self.supervisor)
        self.server = self.server_of(get_adapter(spec.harness))
        launched = as_run_spec(spec if self.resumes_by_flag else replace(spec, resume=None))
        plan = plan_options(launched, "session", server=replace(self.server, plan=self.plan_command))
        self.plan = replace(plan, parser=self.turn_parser or plan.parser)
        self.environment = run_environment(self.plan)
        self.reference = SessionReference(harness=spec.harness, session_id=None, workdir=self.plan.command.cwd)
        self.children: list[Child] = []
        self.has_met_goal = False
        """Set only where goals are native."""

    @classmethod
    def serves(cls, adapter: Adapter) -> bool:
        return adapter.name == cls.harness

    @classmethod
    def server_of(cls, adapter: Adapter) -> Server:
        return adapter._servers[cls.name]

    @classmethod
    def capabilities(cls, adapter: Adapter) -> SessionCapabilities:
        return SessionCapabilities(
            harness=adapter.name,
            backend=cls.name,
            features={**dict.fromkeys(SESSION_FEATURES, "unsupported"), **_COMMON_FEATURES, **cls.features},
            evidence="observed" if cls.observed else "documented",
            notes=cls.notes,
        )

    # Hooks for planning.

    def plan_command(self, draft: Draft) -> None:
        """Finish the server's command with what depends on the session's own options."""
        self.server.plan(draft)

    def plan_turn(self, turn: Plan) -> Plan:
        """Refuse a turn, or finish its `prompt`. Unless overridden, its schema is asked for there."""
        return replace(turn, prompt=turn.prompt + turn.schema.request()) if turn.schema else turn

    # Hooks that every backend has.

    async def open(self) -> None:
        """Start or connect, then start, resume or fork the CLI's session, and `identify` it."""
        raise NotImplementedError

    async def take_turn(self, prompt: str) -> RunResult | None:
        """Send the prompt, and return when the turn is over, as a rule by `await self.until_finished()`."""
        raise NotImplementedError

    async def interrupt(self) -> None:
        """End the turn that `take_turn` has begun, and its running tool. `take_turn` must then return."""
        raise NotImplementedError

    async def close(self) -> None:
        """Let go of everything, also after a failed `open`. An active turn has been interrupted if it could be."""
        for child in list(self.children):
            await (
                child.close()
                if self.supervisor.end_reason and self.supervisor.end_reason.status == "closed"
                else child.stop()
            )

    # Hooks for the features of the same name. `compact` and `pursue_goal` are turns, like `take_turn`.

    async def compact(self) -> None:
        raise NotImplementedError

    async def list_sessions(self) -> list[StoredSession]:
        raise NotImplementedError

    async def history(self, reference: SessionReference) -> list[Message]:
        raise NotImplementedError

    async def rename(self, title: str) -> None:
        raise NotImplementedError

    async def tag(self, tag: str | None) -> None:
        raise NotImplementedError

    async def list_models(self) -> list[str]:
        raise NotImplementedError

    async def request(self, method: str, params: Mapping[str, Any]) -> Any:
        raise NotImplementedError

    async def set_goal(self, goal: Goal | None) -> None:
        """Only where goals are native. None clears it."""
        raise NotImplementedError

    async def get_goal(self) -> GoalState | None:
        raise NotImplementedError

    async def pursue_goal(self) -> None:
        raise NotImplementedError

    async def login(self, method: LoginMethod, api_key: str | None) -> LoginChallenge | None:
        raise NotImplementedError

    async def wait_for_login(self) -> None:
        raise NotImplementedError

    # Verbs.

    @cached_property
    def turn(self) -> TurnState:
        """The active turn. Between turns it is one whose Events and usage go nowhere."""
        return self.between_turns()

    def between_turns(self) -> TurnState:
        return TurnState(self.turn_template(), self.environment, self.supervisor, None)

    def turn_template(self) -> Plan:
        """A turn's parser sees a run that resumes nothing, since a session's identity is checked when it opens."""
        return replace(self.plan, spec=replace(self.plan.spec, resume=None))

    @property
    def parser(self) -> Parser:
        """A new one for each turn, of the class that `turn_parser` names."""
        return self.turn.parser

    def identify(self, session_id: object, *, file: object = None, endpoint: str | None = None) -> None:
        self.reference = replace(
            self.reference, session_id=text(session_id), session_file=text(file), endpoint=endpoint
        )

    def feed(self, record: JsonObject) -> None:
        """Give the turn's parser one of the CLI's records."""
        self.turn.feed(record)

    async def until_finished(self) -> None:
        parser = self.parser
        await self.supervisor.until(lambda: parser.completed)

    def ask(
        self,
        record: JsonObject,
        request_id: object,
        reply: Reply,
        *,
        tool: str,
        input: object,
        kind: ToolKind | None = None,
        call_id: object = None,
        reason: object = None,
    ) -> None:
        """Put the agent's request to the caller. `reply` gets the decision, unless `approvals.withdraw` comes first."""
        fields = {"call_id": text(call_id), "tool": tool, "input": get_dict(input), "text": text(reason)}
        name = text(record.get(self.parser.type_key))
        event = Event("approval", name, record, request_id=str(request_id), **fields)  # type: ignore[arg-type]
        self.approvals.open(event, kind, self.turn, reply)

    async def start_child(
        self,
        on_record: Callable[[JsonObject], object],
        *,
        on_line: Callable[[str], object] | None = None,
        launch: Launch | None = None,
        may_exit: bool = False,
    ) -> Child:
        """Start the planned command, or `launch`. Unless it `may_exit`, the session ends with it."""

        def on_exit(child: Child) -> None:
            self.children.remove(child)
            if not may_exit:
                self.supervisor.end(self.exit_reason(child))

        def on_stderr(chunk: bytes) -> None:
            self.turn.output.feed("stderr", chunk)

        hooks = {"on_record": on_record, "on_line": on_line, "on_stderr": on_stderr, "on_exit": on_exit}
        child = Child(self.supervisor, launch or make_launch(self.plan), **hooks)  # type: ignore[arg-type]
        await child.start()
        self.children.append(child)
        return child

    def exit_reason(self, child: Child) -> StopReason:
        """Why a child that should have stayed is gone."""
        assert child.outcome is not None
        self.turn.output.feed("stderr", b"\n")
        failure = judge(child.outcome, self.parser, None, child.stop_explanation, None)
        status: Literal["exited", "signaled"] = "signaled" if child.outcome.signal else "exited"
        return StopReason(status, failure or Failure("incomplete", "it exited while its session was open"))
