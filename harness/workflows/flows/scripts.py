"""Script workflows, which only Claude Code can run.

It starts one when its model calls the Workflow tool, so the run asks for that call. The model's word is not taken
for it: the verdict and the result come from the CLI's own records of the task.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn

from harness.agents.bundling import Bundle
from harness.agents.files import File
from harness.agents.parts import slug
from harness.agents.workflow_files import LoadedWorkflow, Script
from harness.contract.errors import HarnessError
from harness.contract.events import Event
from harness.contract.failure import Failure
from harness.contract.result import RunResult
from harness.contract.script import CallTool, Say
from harness.contract.spec import RunSpec
from harness.workflows.flows.execution import Conclusion, Execution
from harness.workflows.flows.options import MAIN
from harness.workflows.flows.placeholders import as_text
from harness.workflows.flows.results import StepResult

_HARNESS = "claude-code"
_TOOL = "Workflow"


def check_native(workflow: LoadedWorkflow, harness: str, native: bool) -> None:
    if not isinstance(workflow.body, Script):
        if native:
            _refuse("native: only a script is run by the CLI itself, and this workflow is none")
    elif harness != _HARNESS:
        _refuse(f"{workflow.name} is a script, which {harness} cannot run. Only {_HARNESS} has a runtime for them.")
    elif not native:
        _refuse(f"{workflow.name} is a script, which {harness} runs only once it is approved. Pass --native for that.")


def bundle_script(workflow: LoadedWorkflow, harness: str) -> Bundle:
    """A script as one of a project's saved workflows."""
    if (text := workflow.script_text()) is None:
        _refuse(f"{workflow.name} has no script, and only a script can be bundled")
    check_native(workflow, harness, native=True)
    name = slug(workflow.name)
    file = File(text.encode())
    return Bundle(harness, f"workflow.{name}", {f".claude/workflows/{name}.js": file}, ())


async def run_script(workflow: LoadedWorkflow, script: Script, execution: Execution, args: object) -> Conclusion:
    call: dict[str, Any] = {"script": workflow.script_text()} if script.text else {"name": script.saved_as}
    call |= {} if args is None else {"args": args}
    prompt = f"Run this workflow: call the {_TOOL} tool once, with exactly this input, and wait for it to end.\n\n"
    spec = execution.spec_for(MAIN, prompt + as_text(call), {})
    watch = _Watch(call, spec)
    spec = replace(spec, extra_args=(*spec.extra_args, f"--allowedTools={_TOOL}"), on_event=watch.see)
    if spec.rehearse is True:
        spec = replace(spec, rehearse=[CallTool(_TOOL, call), Say("A rehearsal.")])
    step = StepResult(key=workflow.name, name=workflow.name, kind="agent_task", prompt=spec.prompt)
    result = await execution.agent(step, spec, call, review=watch.review)
    if not result.ok:
        return Conclusion("failed", result.failure)
    return Conclusion("completed", output=result.output, data=result.data)


class _Watch:
    """Follows the task that was started by the call that was asked for."""

    def __init__(self, call: Mapping[str, Any], spec: RunSpec) -> None:
        self._call, self._listener = _comparable(call), spec.on_event
        self._call_id: str | None = None
        self._problem: str | None = f"the model did not call {_TOOL} with this script and these arguments"
        self._value: Any = None
        self._unread_file: Path | None = None

    def see(self, event: Event) -> object:
        record = event.raw or {}
        if event.kind == "tool_call" and event.tool == _TOOL and _comparable(event.input or {}) == self._call:
            self._call_id, self._problem = event.call_id, "the script did not come to an end"
        elif self._call_id and event.call_id == self._call_id and event.is_error:
            self._problem = event.text or "the script was refused"
        elif self._call_id and (record.get("subtype"), record.get("tool_use_id")) == (
            "task_notification",
            self._call_id,
        ):
            self._conclude(record)
        self._read_value()
        return self._listener and self._listener(event)

    def review(self, result: RunResult) -> RunResult:
        if not result.ok:
            return result
        self._read_value()
        if self._problem:
            return replace(result, failure=Failure("agent", self._problem))
        if isinstance(self._value, str | None):
            return replace(result, text=self._value)
        return replace(result, data=self._value)

    def _conclude(self, notice: Mapping[str, Any]) -> None:
        if notice.get("status") == "completed":
            self._unread_file = Path(str(notice.get("output_file")))
        else:
            self._problem = str(notice.get("summary"))

    def _read_value(self) -> None:
        """Tried until it works, since the notice can come before the file is written."""
        if self._unread_file is None:
            return
        try:
            self._value = json.loads(self._unread_file.read_bytes()).get("result")
        except (OSError, ValueError) as error:
            self._problem = f"the script's result cannot be read: {error}"
        else:
            self._problem = self._unread_file = None


def _comparable(call: Mapping[str, Any]) -> tuple[object, ...]:
    return str(call.get("script", "")).strip(), call.get("name"), call.get("scriptPath"), call.get("args")


def _refuse(message: str) -> NoReturn:
    raise HarnessError("unsupported-capability", message)
