"""The documents of `yield.v1`: the journal that a program reads, the output that it prints, and a response."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn, get_args

from harness.contract.checks import invalid
from harness.contract.data import from_data
from harness.contract.errors import HarnessError
from harness.documents.reading import parse_json
from harness.workflows.engine.history import Kind, Operation, Requirement, RunEnd
from harness.workflows.engine.questions import Question
from harness.workflows.engine.rejections import reject
from harness.workflows.skills.sdk import PROTOCOL

_TEXT_OF_KIND = {"run_command": "command", "agent_task": "instruction", "ask_user": "question"}


@dataclass(frozen=True)
class Request:
    sequence: int
    id: str
    kind: Kind
    payload: Mapping[str, Any]
    schema: Mapping[str, Any] | None
    text: str
    """As the program printed it. The Go SDK compares bytes, so a replay must be handed these."""

    @classmethod
    def parse(cls, sequence: int, text: str) -> Request:
        match data := json.loads(text):
            case {"id": str(id), "kind": kind, "payload": dict(payload)} if id and kind in get_args(Kind):
                _check_payload(id, kind, payload)
                schema = data.get("output_schema")
                whole = schema if isinstance(schema, dict | None) else {"allOf": [schema]}
                return cls(sequence, id, kind, payload, whole, text)
        return _malformed(f"a request needs an id, a payload, and one of the kinds {', '.join(get_args(Kind))}")

    @classmethod
    def of(cls, operation: Operation) -> Request:
        return cls.parse(int(operation.key), operation.request)

    @property
    def key(self) -> str:
        """Ids may repeat in a loop, so an operation's key is its place in the run."""
        return str(self.sequence)

    @property
    def question(self) -> Question:
        options = {option["value"]: str(option.get("label") or "") for option in self.payload.get("options") or ()}
        return Question(self.payload["question"], options)

    def is_same_as(self, other: object) -> bool:
        return isinstance(other, Request) and json.loads(self.text) == json.loads(other.text)

    def envelope(self, run_id: str, skill: Mapping[str, str]) -> dict[str, Any]:
        run = {"protocol": PROTOCOL, "run_id": run_id, "skill": skill}
        return {**run, "sequence": self.sequence, "request": json.loads(self.text)}


@dataclass(frozen=True)
class Response:
    run_id: str
    sequence: int
    request_id: str
    status: str
    result: Any

    @classmethod
    def parse(cls, source: str, data: Any) -> Response:
        match data:
            case {"run_id": str(), "request_id": str(), "sequence": sequence, "status": "completed" | "failed"}:
                if type(sequence) is int:
                    return from_data(source, cls, data)
        return invalid(source, "it needs run_id, sequence, request_id, result, and the status completed or failed")


@dataclass(frozen=True)
class Output:
    """What one execution of a program came to."""

    step: Request | RunEnd
    requirements: Sequence[Requirement]


def journal_text(run_id: str, skill: Mapping[str, str], finished: Sequence[Operation]) -> str:
    """The content of the file that `YIELD_JOURNAL` names."""
    entries = []
    for operation in finished:
        request = Request.of(operation)
        response = Response(run_id, request.sequence, request.id, "completed", operation.result)
        entries.append(f'{{"request":{request.text},"response":{json.dumps(vars(response))}}}')
    return f'{{"run_id":{json.dumps(run_id)},"skill":{json.dumps(skill)},"entries":[{",".join(entries)}]}}\n'


def parse_output(text: str, run_id: str) -> Output:
    """A `diverged` output is raised, as is anything that breaks the protocol."""
    try:
        data = parse_json(text, "its stdout")
    except HarnessError as error:
        _malformed(f"{error.message}. It must print one JSON object there, and nothing else: {text[:200]!r}")
    match data:
        case {"type": "request", "envelope": {"sequence": int(sequence)} as envelope}:
            if (envelope.get("protocol"), envelope.get("run_id")) != (PROTOCOL, run_id) or "request" not in envelope:
                _malformed(f"its envelope needs the protocol {PROTOCOL}, the run_id {run_id}, and a request")
            return _output(Request.parse(sequence, _member(_member(text, "envelope"), "request")), data)
        case {"type": "terminal", "terminal": dict(terminal)}:
            return _output(_outcome(terminal), data)
        case {"type": "diverged", "divergence": {"sequence": sequence} as divergence}:
            reject("diverged", f"at operation {sequence}, {divergence.get('detail', 'the request is another')}")
    return _malformed("it is none of request, terminal and diverged")


def _output(step: Request | RunEnd, data: Mapping[str, Any]) -> Output:
    """A requirement that failed ends the run, whatever else the program says."""
    if not isinstance(items := data.get("requirements") or [], list):
        _malformed("requirements must be a list")
    requirements = [_requirement(item) for item in items]
    failed = [requirement.claim for requirement in requirements if not requirement.passed]
    return Output(_unmet(failed[0]) if failed else step, requirements)


def _outcome(terminal: Mapping[str, Any]) -> RunEnd:
    reason = str(terminal.get("reason") or "") or None
    match terminal.get("status"):
        case "completed":
            return RunEnd("completed", result=terminal.get("result"))
        case "blocked" | "refused" as status:
            return RunEnd(status, reason=reason)
        case "requirement_failed":
            return _unmet(reason)
    return _malformed(f"{terminal.get('status')!r} is not a terminal status")


def _unmet(claim: str | None) -> RunEnd:
    return RunEnd("blocked", reason=f"a requirement failed: {claim}")


def _requirement(item: Any) -> Requirement:
    match item:
        case {"claim": str(claim), "passed": bool(passed)}:
            return Requirement(claim, passed, item.get("evidence_digest"))
    return _malformed("a requirement needs a claim, and whether it passed")


def _check_payload(id: str, kind: Kind, payload: Mapping[str, Any]) -> None:
    if not isinstance(payload.get(_TEXT_OF_KIND[kind]), str):
        _malformed(f"the payload of {id!r} has no {_TEXT_OF_KIND[kind]}")
    if not isinstance(payload.get("timeout_seconds") or 0, int | float):
        _malformed(f"the timeout of {id!r} is not a number")
    options = payload.get("options") or []
    if not (
        isinstance(options, list) and all(isinstance(o, dict) and isinstance(o.get("value"), str) for o in options)
    ):
        _malformed(f"each option of {id!r} needs a value that is text")


def _member(text: str, name: str) -> str:
    """The exact text of one member of a JSON object, which is known to be valid and to have it."""
    decoder, end = json.JSONDecoder(), text.index("{") + 1
    while True:
        key, end = decoder.raw_decode(text, text.index('"', end))
        start = len(text) - len(text[text.index(":", end) + 1 :].lstrip())
        _, end = decoder.raw_decode(text, start)
        if key == name:
            return text[start:end]


def _malformed(problem: str) -> NoReturn:
    reject("program-failed", f"the program's output is not {PROTOCOL}: {problem}")
