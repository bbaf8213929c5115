"""Which step answers which request, and what has been asked and served so far. No I/O."""

from __future__ import annotations

import json
import threading
from collections import deque
from collections.abc import Awaitable, Callable, Iterable

from harness.contract.errors import HarnessError
from harness.contract.script import CallTool, HttpError, Say, Shell, Stall, Step, are_headers
from harness.model_apis import Api
from harness.model_apis.documents import refusing_malformed
from harness.scripted_model.exchange import LedgerEntry, Reply, Request, Tokens, ToolCall
from harness.scripted_model.schemas import example, with_nulls

_Playable = Say | CallTool | HttpError | Stall

_CLOSING_STEP = Say("Done.")
_SIDE_ANSWER = "Rehearsal"


class Playback:
    """A script in play. Safe to use from several threads."""

    def __init__(self, script: Iterable[Step], is_side_call: Callable[[Request], bool] | None) -> None:
        self._is_side_call = is_side_call or self._lacks_expected_tools
        self._lock = threading.Lock()
        self._steps: deque[_Playable] = deque()
        self._after_end: _Playable = _CLOSING_STEP
        self._expects_tools = False
        self._requests: list[Request] = []
        self._ledger: list[LedgerEntry] = []
        self.extend(script)

    @property
    def requests(self) -> list[Request]:
        with self._lock:
            return list(self._requests)

    @property
    def ledger(self) -> list[LedgerEntry]:
        with self._lock:
            return list(self._ledger)

    def extend(self, script: Iterable[Step]) -> None:
        steps = [_playable(step, number) for number, step in enumerate(script, 1)]
        with self._lock:
            for step in steps:
                self._steps.append(step)
                self._after_end = step if isinstance(step, Say | HttpError) else _CLOSING_STEP
                self._expects_tools |= isinstance(step, CallTool)

    async def answer(self, api: Api, request: Request, stall: Callable[[float], Awaitable[None]]) -> Reply | HttpError:
        """Play the script for one request. If `stall` raises, the step after it is kept for the next."""
        with self._lock:
            self._requests.append(request)
            self._expects_tools |= bool(request.tools)
        side_call = self._is_side_call(request)
        step = self._side_step(api, request) if side_call else self._take_step()
        while isinstance(step, Stall):
            await stall(step.seconds)
            step = self._take_step()
        if isinstance(step, HttpError):
            return step
        call = _tool_call(api, request, step) if isinstance(step, CallTool) else None
        return Reply(step.text, call, self._charge(api, request, side_call), isinstance(step, Say) and step.truncated)

    def _lacks_expected_tools(self, request: Request) -> bool:
        return self._expects_tools and not request.tools

    def _take_step(self) -> _Playable:
        with self._lock:
            return self._steps.popleft() if self._steps else self._after_end

    def _side_step(self, api: Api, request: Request) -> _Playable:
        with self._lock:
            current = self._steps[0] if self._steps else self._after_end
        if isinstance(current, HttpError):
            return current
        with refusing_malformed("response format"):
            schema = api.answer_schema(request.body)
            return Say(_SIDE_ANSWER if schema is None else json.dumps(example(schema, _SIDE_ANSWER)))

    def _charge(self, api: Api, request: Request, side_call: bool) -> Tokens:
        with self._lock:
            tokens = Tokens.for_reply(len(self._ledger), cache_write=api.reports_cache_write)
            self._ledger.append(LedgerEntry(request.model, tokens.spend, side_call))
        return tokens


def _tool_call(api: Api, request: Request, step: CallTool) -> ToolCall:
    """A tool that was not offered is called all the same: real models do that too."""
    tools = api.tools(request.body)
    namespaced = (name for name in tools if name.endswith(f".{step.name}"))
    name = step.name if step.name in tools else next(namespaced, step.name)
    with refusing_malformed("tools"):
        return ToolCall(name, with_nulls(dict(step.arguments), tools.get(name)))


def _playable(step: Step, number: int) -> _Playable:
    match step:
        case Shell():
            problem = "only a rehearsal knows the agent's shell tool; name it with CallTool"
        case HttpError(status) if status not in range(400, 600):
            problem = "the status must be from 400 to 599"
        case HttpError(headers=headers) if not are_headers(headers):
            problem = "each header must be a name and a line of ASCII text"
        case HttpError(details=details) if not _is_json(dict(details)):
            problem = "the details must be JSON values"
        case Stall(seconds) if not seconds >= 0:
            problem = "the seconds must be 0 or more"
        case CallTool(_, arguments) if not _is_json(dict(arguments)):
            problem = "the arguments must be JSON values"
        case Say() | CallTool() | HttpError() | Stall():
            return step
        case _:
            problem = "a step is a Say, CallTool, HttpError or Stall"
    raise HarnessError("invalid-options", f"Cannot play step {number} of the script, {step!r}: {problem}.")


def _is_json(value: object) -> bool:
    try:
        json.dumps(value, allow_nan=False)
    except (TypeError, ValueError):
        return False
    return True
