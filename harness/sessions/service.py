"""One session as JSON Lines on standard input and output, for a client in another language."""

from __future__ import annotations

import asyncio
import inspect
import json
import threading
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, BinaryIO

import anyio

from harness.contract.checks import check_keys, check_value, invalid, suggestion
from harness.contract.data import plain, plain_fields
from harness.contract.errors import HarnessError
from harness.contract.goal import Goal
from harness.contract.script import Step
from harness.sessions.registry import get_session_capabilities
from harness.sessions.result import StoredSession
from harness.sessions.session import Session, open_session
from harness.sessions.spec import session_spec_from_data
from harness.sessions.stored import SessionReference
from harness.sessions.turn import Turn

# A client's reading cannot be watched from here, so a request waits for its answer instead.
DEFAULT_APPROVAL_TIMEOUT_SECONDS = 300
# A client that gives this timeout rejects requests by itself. Like the default, it is no wish to be asked.
UNTIL_ANSWERED_SECONDS = 1e9
MAX_REQUEST_BYTES = 64 << 20

Data = Mapping[str, Any]

_TURNS = ("start_turn", "pursue_goal")
_PASSED_THROUGH = (
    *("interrupt", "respond_approval", "close", "rename", "tag", "list_models", "list_sessions"),
    *("compact", "get_goal", "clear_goal", "login", "wait_for_login"),
)


class Service:
    """`rehearse` is the command line's script, which outranks that of the spec."""

    def __init__(self, send: Callable[[Data], object], rehearse: Sequence[Step] | None) -> None:
        self._send, self._rehearse = send, rehearse
        self._session: Session | None = None
        self._opening = anyio.Lock(fast_acquire=True)
        self._relaying = anyio.Lock()
        self._converted: Mapping[str, Callable[..., Awaitable[object]]] = {
            "answer": self._answer,
            "history": self._history,
            "set_goal": self._set_goal,
            "request": self._request,
        }

    async def handle(self, request: Data) -> None:
        """Each request gets one reply. That of a turn comes at once, and its Events and result follow."""
        number = _id_of(request)
        try:
            result = await self._perform(*_parts_of(request))
        except HarnessError as error:
            self.refuse(number, error)
            return
        except anyio.get_cancelled_exc_class():
            self.refuse(number, HarnessError("session-closed", "the session was closed before this was answered"))
            raise
        self._send({"id": number, "result": None if isinstance(result, Turn) else result})
        if isinstance(result, Turn):
            await self._relay(number, result)

    def refuse(self, number: object, error: HarnessError) -> None:
        self._send({"id": number, "error": {"code": error.code, "message": error.message}})

    async def close(self) -> None:
        if self._session is not None:
            await self._session.close()
            async with self._relaying:  # An active turn's result is still sent.
                pass

    async def _perform(self, method: str, params: Data) -> object:
        if method == "capabilities":
            return _call(get_session_capabilities, params).to_dict()
        if method not in (known := ("open", *_TURNS, *_PASSED_THROUGH, *self._converted)):
            invalid("method", f"{method!r} is unknown. {suggestion(method, ('capabilities', *known))}")
        async with self._opening:  # So a client need not wait for `open` before it sends the rest.
            if method == "open":
                return await self._open(params)
        if method in _TURNS:
            return _call(getattr(self._opened, method), params)
        return _as_data(await _call(self._converted.get(method) or getattr(self._opened, method), params))

    @property
    def _opened(self) -> Session:
        if self._session is None:
            raise HarnessError("session-closed", "no session is open: send `open` first")
        return self._session

    async def _open(self, data: Data) -> Data:
        if self._session is not None:
            invalid("open", "this process has had its session. Start another process.")
        spec = session_spec_from_data(data)
        seconds = spec.approval_timeout_seconds
        spec = replace(
            spec,
            approval_timeout_seconds=None if seconds == UNTIL_ANSWERED_SECONDS else seconds,
            rehearse=spec.rehearse if self._rehearse is None else self._rehearse,
        )
        self._session = session = await open_session(spec)
        session._backend.approvals.timeout_seconds = DEFAULT_APPROVAL_TIMEOUT_SECONDS if seconds is None else seconds
        return {name: _as_data(getattr(session, name)) for name in ("reference", "capabilities", "run_id")}

    async def _relay(self, number: object, turn: Turn) -> None:
        async with self._relaying:
            async for event in turn.events:
                is_open = event.request_id is not None and self._opened.needs_answer(event.request_id)
                self._send({"turn": number, "event": event.to_dict(), **({"needs_answer": True} if is_open else {})})
            result = await turn.result
            self._send({"turn": number, "result": result.to_dict(), "reference": self._opened.reference.to_dict()})

    async def _answer(self, request_id: str, data: Mapping[str, str]) -> None:
        await self._opened.respond_approval(request_id, data)

    async def _history(self, reference: Data | None = None) -> object:
        return await self._opened.history(None if reference is None else SessionReference.from_dict(reference))

    async def _set_goal(self, objective: str, token_budget: int | None = None) -> None:
        await self._opened.set_goal(Goal(objective, token_budget))

    async def _request(self, method: str, data: Data | None = None) -> Data:
        return {"data": await self._opened.request(method, data)}


def _as_data(value: Any) -> object:
    if isinstance(value, list):
        return [_as_data(item) for item in value]
    if isinstance(value, StoredSession):
        return plain_fields(value) | {"reference": value.reference.to_dict()}
    return value.to_dict() if hasattr(value, "to_dict") else plain(value)


def _id_of(request: Data) -> str | int | None:
    if not isinstance(number := request.get("id"), str | int | None):
        invalid("id", "expected text or a whole number")
    return number


def _parts_of(request: Data) -> tuple[str, Data]:
    check_keys(request, ("id", "method", "params"), "request")
    check_value("method", request.get("method"), str)
    check_value("params", request.get("params"), Data | None, secret=True)
    return request["method"], request.get("params") or {}


def _call(function: Callable[..., Any], params: Data) -> Any:
    try:
        inspect.signature(function).bind(**params)
    except TypeError as error:
        invalid("params", str(error))
    return function(**params)


async def serve_stdin(service: Service, cancel: threading.Event) -> None:
    """An empty line in the queue is the end: of stdin, or by a signal."""
    lines: asyncio.Queue[bytes] = asyncio.Queue()
    loop = asyncio.get_running_loop()

    def put(line: bytes) -> None:
        with suppress(RuntimeError):  # The loop has ended.
            loop.call_soon_threadsafe(lines.put_nowait, line)

    def read() -> None:
        with suppress(OSError), open(0, "rb", closefd=False) as stdin:
            while line := _read_line(stdin):
                put(line)
        cancel.set()

    def await_end() -> None:
        cancel.wait()
        put(b"")

    for watch in (read, await_end):
        threading.Thread(target=watch, daemon=True).start()
    async with anyio.create_task_group() as group:
        while line := await lines.get():
            if line.strip():
                group.start_soon(_handle, service, line)
                await asyncio.sleep(0)  # It begins before the end of input can overtake it.
        await service.close()
        group.cancel_scope.cancel()


async def _handle(service: Service, line: bytes) -> None:
    try:
        await service.handle(_decode(line))
    except HarnessError as error:
        service.refuse(None, error)


def _read_line(stdin: BinaryIO) -> bytes:
    """Of a line that is too long, the rest is dropped."""
    rest = line = stdin.readline(MAX_REQUEST_BYTES + 1)
    while rest and not rest.endswith(b"\n") and len(line) > MAX_REQUEST_BYTES:
        rest = stdin.readline(MAX_REQUEST_BYTES)
    return line


def _decode(line: bytes) -> Data:
    if len(line) > MAX_REQUEST_BYTES:
        invalid("request", f"is over the limit of {MAX_REQUEST_BYTES >> 20} MiB")
    try:
        request = json.loads(line)
    except (ValueError, RecursionError) as error:
        invalid("request", f"is not valid JSON: {error}")
    return request if isinstance(request, dict) else invalid("request", "must be a JSON object")
