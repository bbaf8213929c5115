"""The program's side of `yield.v1`. A program is started once for each step, so this imports next to nothing."""

from __future__ import annotations

import json
import os
import sys
from types import SimpleNamespace

TYPE_CHECKING = False  # Importing `typing` would take as long as all the rest.
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Mapping
    from typing import Any, NoReturn

PROTOCOL = "yield.v1"
JOURNAL_VARIABLE = "YIELD_JOURNAL"
INPUT_VARIABLE = "HARNESS_SKILL_INPUT"


class CommandReport(SimpleNamespace):
    """How a command ended. One that fails is reported here, and raises nothing."""

    exit_code: int
    """0 if it succeeded."""
    stdout: str
    """What it printed."""
    stderr: str
    """What it printed as errors."""
    timed_out: bool
    """Whether it was ended for taking too long."""
    truncated: bool
    """Whether some of its output was left out for length."""


class _Stop(BaseException):
    """Unwinds the program, past any `except Exception`, once this execution's output is known."""


class SkillContext:
    """How a program runs commands and asks an agent or a person. Between these calls it must repeat itself exactly.

    The program is started again for each step. A call that the journal has an answer for returns that answer; the first
    that has none ends this process, and harness starts the next once it has the answer. If a call differs from the one
    in the journal, the run is rejected as `diverged`.
    """

    def __init__(self, journal: Mapping[str, Any], input: Any) -> None:
        self.input = input
        """The JSON that `--input` gave, or None."""
        self._journal = journal
        self._replayed = 0
        self._requirements: list[dict[str, Any]] = []
        self._output: dict[str, Any] | None = None

    def run_command(self, id: str, command: str, timeout_seconds: float | None = None) -> CommandReport:
        """Have harness run a shell command in the skill's folder. A failure or a timeout is in the report."""
        payload = _without_nulls(command=command, timeout_seconds=timeout_seconds)
        return CommandReport(**self._operation(id, "run_command", payload, None))

    def agent_task(self, id: str, instruction: str, context: Any = None, schema: Any = None) -> Any:
        """Have the agent do something. Its answer is JSON that fits `schema`: one that does not is rejected."""
        return self._operation(id, "agent_task", _without_nulls(instruction=instruction, context=context), schema)

    def ask_user(self, id: str, question: str, options: Iterable[str | Mapping[str, str]] | None = None) -> str:
        """Have a person answer. An option is its value, or `{"value": ..., "label": ...}`."""
        choices = [{"value": option} if isinstance(option, str) else dict(option) for option in options or ()]
        value = _without_nulls(type="string", enum=[choice["value"] for choice in choices] or None)
        schema = {"type": "object", "properties": {"value": value}, "required": ["value"]}
        payload = _without_nulls(question=question, options=choices or None)
        return str(self._operation(id, "ask_user", payload, schema)["value"])

    def require(self, ok: object, claim: str, evidence: Any = None) -> None:
        """End the run as blocked unless `ok`. The claim is kept in the journal, with a digest of its evidence."""
        digest = None if evidence is None else _digest(vars(evidence) if type(evidence) is CommandReport else evidence)
        self._requirements.append(_without_nulls(claim=claim, passed=bool(ok), evidence_digest=digest))
        if not ok:
            self._end(status="requirement_failed", reason=claim)

    def blocked(self, reason: str) -> NoReturn:
        """End the run: it cannot go on."""
        self._end(status="blocked", reason=reason)

    def refused(self, reason: str) -> NoReturn:
        """End the run: it will not go on."""
        self._end(status="refused", reason=reason)

    def _operation(self, id: str, kind: str, payload: Mapping[str, Any], schema: Any) -> Any:
        request = json.loads(json.dumps(_without_nulls(id=id, kind=kind, payload=payload, output_schema=schema)))
        if (entry := self._next_entry()) is None:
            run = {"protocol": PROTOCOL, "run_id": self._journal["run_id"], "skill": self._journal["skill"]}
            self._stop(type="request", envelope={**run, "sequence": self._replayed + 1, "request": request})
        if _canonical(entry["request"]) != _canonical(request):
            self._diverge(entry["request"], request, f"asks for {id!r} with other content, or in another place")
        self._replayed += 1
        return entry["response"]["result"]

    def _next_entry(self) -> Any:
        entries = self._journal["entries"]
        return entries[self._replayed] if self._replayed < len(entries) else None

    def _end(self, **terminal: Any) -> NoReturn:
        if (entry := self._next_entry()) is not None:
            self._diverge(entry["request"], None, "ends")
        self._stop(type="terminal", terminal=terminal)

    def _diverge(self, recorded: Mapping[str, Any], request: object, instead: str) -> NoReturn:
        digests = {"expected_digest": _digest(recorded), "got_digest": _digest(request)}
        detail = f"the journal holds {recorded['id']!r}, but the program {instead}"
        self._stop(type="diverged", divergence={"sequence": self._replayed + 1, **digests, "detail": detail})

    def _stop(self, **output: Any) -> NoReturn:
        # The first output stands, whatever a `finally` or a bare `except` goes on to do.
        self._output = self._output or {**output, "requirements": list(self._requirements)}
        raise _Stop


def define_skill(program: Callable[[SkillContext], object]) -> None:
    """Run `program` as far as the journal reaches. What it returns is the run's result; what it prints is stderr.

    An exception that it raises rejects the run as `program-failed`, which can be resumed. Started by anything but a
    supervisor, this exits with a message.
    """
    if JOURNAL_VARIABLE not in os.environ:
        sys.exit("This program is a skill. Start it with `harness skill run FOLDER`.")
    context = SkillContext(_read(JOURNAL_VARIABLE), _read(INPUT_VARIABLE) if INPUT_VARIABLE in os.environ else None)
    with open(os.dup(1), "w") as protocol:
        os.dup2(2, 1)
        try:
            context._end(status="completed", result=program(context))
        except _Stop:
            protocol.write(json.dumps(context._output) + "\n")


def _read(variable: str) -> Any:
    with open(os.environ[variable], "rb") as file:
        return json.load(file)


def _without_nulls(**members: Any) -> dict[str, Any]:
    return {name: value for name, value in members.items() if value is not None}


def _canonical(value: object) -> str:
    return json.dumps(value, sort_keys=True)


def _digest(value: object) -> str:
    import hashlib

    return f"sha256:{hashlib.sha256(_canonical(value).encode()).hexdigest()}"
