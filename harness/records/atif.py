"""A record in the Agent Trajectory Interchange Format, which Harbor defines."""

from __future__ import annotations

from collections import deque
from typing import Any

from harness.contract.result import RunResult
from harness.contract.usage import Spend
from harness.records.calls import StoredCall, read_calls
from harness.records.reading import Record, stored_events
from harness.records.transcript import whole_messages

_SCHEMA_VERSION = "ATIF-v1.6"
_PARALLEL_CALLS = 32

Data = dict[str, Any]


def to_atif(record: Record) -> Data:
    """Each step has its usage only if the job had a gateway, since few CLIs say which step it belongs to."""
    index, result = record.index, record.result()
    trajectory = _Trajectory()
    if record.kind != "session":  # A session's prompts are among its events.
        trajectory.add({"kind": "prompt", "time": index["started_at"], "text": index.get("prompt") or ""})
    for event in whole_messages(stored_events(record)):
        trajectory.add(event)
    _add_metrics([step for step in trajectory.steps if step["source"] == "agent"], read_calls(record.folder))
    agent = {
        "name": index.get("harness") or record.kind,
        "version": index.get("cli_version") or "unknown",
        "model_name": result.model if result else index.get("model"),
    }
    return {
        "schema_version": _SCHEMA_VERSION,
        "session_id": (result and result.session_id) or record.run_id,
        "agent": _known(agent),
        "steps": trajectory.steps,
        "final_metrics": {**(_totals(result) if result else {}), "total_steps": len(trajectory.steps)},
        "extra": {"run_id": record.run_id, "state": record.state, **index.get("outcome", {})},
    }


class _Trajectory:
    """An agent's step is what it thinks, says and calls before it hears back, with the results of those calls."""

    def __init__(self) -> None:
        self.steps: list[Data] = []
        self._open: dict[str | None, Data] = {}
        """The step that each agent, main or sub, is in the middle of."""
        self._callers: dict[str | None, tuple[Data, str]] = {}
        """For each call that awaits its result, its step and its id there."""

    def add(self, event: Data) -> None:
        match event["kind"]:
            case "prompt":
                self._add_step(event, "user", event["text"])
                self._open.clear()
            case "text":
                _extend(self._step(event), "message", event["text"])
            case "reasoning":
                _extend(self._step(event), "reasoning_content", event["text"])
            case "tool_call":
                self._add_call(event)
            case "tool_result":
                self._add_result(event)
            case "finished" if event["text"] and not event["failure"] and not self._open:
                self._step(event)["message"] = event["text"]  # The CLI reported nothing but its answer.

    def _add_step(self, event: Data, source: str, message: str) -> Data:
        step = {"step_id": len(self.steps) + 1, "timestamp": event["time"], "source": source, "message": message}
        self.steps.append(step)
        return step

    def _step(self, event: Data) -> Data:
        subagent = event.get("subagent")
        step = self._open.get(subagent)
        if step is None or "observation" in step or ("tool_calls" in step and event["kind"] != "tool_call"):
            step = self._open[subagent] = self._add_step(event, "agent", "")
            if subagent:
                step["extra"] = {"subagent": subagent}
        return step

    def _add_call(self, event: Data) -> None:
        calls = (step := self._step(event)).setdefault("tool_calls", [])
        call_id = event["call_id"] or f"call-{step['step_id']}-{len(calls) + 1}"
        name, arguments = event["tool"] or "unknown", event["input"] or {}
        calls.append({"tool_call_id": call_id, "function_name": name, "arguments": arguments})
        self._callers[event["call_id"]] = step, call_id

    def _add_result(self, event: Data) -> None:
        step, call_id = self._callers.pop(event["call_id"], None) or (self._step(event), None)
        results = step.setdefault("observation", {"results": []})["results"]
        results.append(_known({"source_call_id": call_id, "content": event["text"]}))


def _add_metrics(steps: list[Data], calls: list[StoredCall]) -> None:
    """A step came of the call whose reply has its tool call, or else of the earliest that is not an earlier step's.

    Calls that made no step go with the step that follows them, or else the last, so the steps add up to the total.
    """
    calls = [call for call in calls if call.spend]
    sources = _sources_by_tool_call(steps, calls)
    known = {call.number for call in sources.values()}
    waiting = deque(call for call in calls if call.number not in known)
    for step in steps:
        source = sources.get(step["step_id"])
        own, until = ([source], source.time) if source else ([], step["timestamp"])
        while waiting and (step is steps[-1] or waiting[0].time <= until):
            own.append(call := waiting.popleft())
            if not (source or call.is_side_call or call.failure or step is steps[-1]):
                break
        if own:
            spend = sum((call.spend for call in own if call.spend), Spend())
            tokens = {"prompt_tokens": spend.tokens_in, "completion_tokens": spend.tokens_out}
            step["metrics"] = _known({**tokens, "cached_tokens": spend.cache_read, "cost_usd": spend.cost_usd})


def _sources_by_tool_call(steps: list[Data], calls: list[StoredCall]) -> dict[int, StoredCall]:
    """By step id. A CLI that gives tool calls ids of its own has none."""
    sources, waiting = {}, deque(calls)
    begun: deque[StoredCall] = deque(maxlen=_PARALLEL_CALLS)
    for step in steps:
        while waiting and waiting[0].time <= step["timestamp"]:
            begun.append(waiting.popleft())
        ids = [f'"{each["tool_call_id"]}"'.encode(errors="replace") for each in step.get("tool_calls", ())]
        if ids and (source := next((call for call in begun if ids[0] in call.reply and not call.failure), None)):
            begun.remove(source)
            sources[step["step_id"]] = source
    return sources


def _extend(step: Data, key: str, text: str) -> None:
    step[key] = f"{step[key]}\n\n{text}" if step.get(key) else text


def _totals(result: RunResult) -> Data:
    tokens = {"total_prompt_tokens": result.tokens_in, "total_completion_tokens": result.tokens_out}
    return _known({**tokens, "total_cached_tokens": result.usage.cache_read, "total_cost_usd": result.cost_usd})


def _known(fields: Data) -> Data:
    return {name: value for name, value in fields.items() if value is not None}
