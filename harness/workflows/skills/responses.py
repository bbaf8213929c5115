"""Deciding whether a response may be taken. Nothing here changes a run."""

from __future__ import annotations

from typing import Any

from harness.scope.schema import AnswerSchema, InvalidAnswer
from harness.workflows.engine.history import History
from harness.workflows.engine.rejections import reject
from harness.workflows.skills.wire import Request, Response


def pending_request(history: History) -> Request | None:
    last = next(reversed(history.operations.values()), None)
    return Request.of(last) if last and last.state != "finished" and not history.outcome else None


def require_pending(history: History) -> Request:
    if history.outcome:
        reject("run-closed", f"run {history.run_id} has ended as {history.outcome.status}")
    if (request := pending_request(history)) is None:
        reject("no-pending-operation", f"run {history.run_id} stopped between two operations. Resume it first.")
    if request.kind == "run_command":
        reject("wrong-request", f"{request.id!r} is a command, and only harness runs those. Resume the run first.")
    return request


def check_response(history: History, response: Response) -> Request:
    """The request that it answers."""
    if response.run_id != history.run_id:
        reject("wrong-run", f"the response is for run {response.run_id}, and this is {history.run_id}")
    if (answered := history.operations.get(str(response.sequence))) and answered.state == "finished":
        content = "this" if answered.result == response.result else "another"
        reject("duplicate-response", f"operation {response.sequence} already has {content} result")
    request = require_pending(history)
    if response.sequence != request.sequence:
        reject(
            "stale-response", f"the response is for operation {response.sequence}, but {request.sequence} is pending"
        )
    if response.request_id != request.id:
        reject("wrong-request", f"the response is for {response.request_id!r}, but {request.id!r} is pending")
    if response.status == "completed":
        check_result(request, response.result)
    return request


def check_result(request: Request, result: Any) -> None:
    if request.kind == "ask_user":
        request.question.check(result.get("value") if isinstance(result, dict) else None)
    if request.schema is not None:
        try:
            AnswerSchema(request.schema).read(result, "null")
        except InvalidAnswer as problem:
            reject("schema-invalid", str(problem))
