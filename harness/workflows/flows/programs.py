"""Running a Python program. It runs in this process, with all of its user's authority."""

from __future__ import annotations

import inspect
import json
import os
import sys
import traceback
from collections.abc import Callable
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import module_from_spec
from typing import Any

from harness.agents.workflow_files import Program
from harness.contract.checks import invalid
from harness.contract.data import plain
from harness.contract.errors import HarnessError
from harness.contract.failure import Failure
from harness.workflows.flows import step_keys
from harness.workflows.flows.context import WorkflowContext
from harness.workflows.flows.execution import Conclusion, Execution
from harness.workflows.flows.placeholders import as_text
from harness.workflows.flows.results import StepFailed, StepResult, blame

Main = Callable[[WorkflowContext], object]


def import_main(program: Program) -> Main:
    """The code is what the agent was loaded with, and so what its run is bound to. No bytecode is left beside it."""
    name, path = f"harness_workflow_{os.urandom(4).hex()}", str(program.path)
    module = module_from_spec(ModuleSpec(name, SourceFileLoader(name, path), origin=path))
    module.__file__ = path
    sys.modules[name] = module  # Dataclasses and pydantic look for their module there.
    try:
        exec(compile(program.code, path, "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:
        invalid(path, f"cannot be imported: {_describe(error, path)}")
    main: Main | None = getattr(module, "main", None)
    return main if callable(main) else invalid(path, "must define `async def main(ctx)`")


async def run_program(main: Main, execution: Execution, args: object) -> Conclusion:
    step_keys.enter("", None)
    try:
        value = main(WorkflowContext(execution, args))
        ending = _completed(await value if inspect.isawaitable(value) else value)
        if not execution.settings.fail_fast:
            execution.allow_retries([key for key, step in execution.steps.items() if step.status == "failed"])
        return ending
    except StepFailed as error:
        execution.allow_retries([error.step.key])
        return Conclusion("failed", blame(error.step))
    except (Exception, SystemExit) as error:
        file = getattr(getattr(main, "__code__", None), "co_filename", None)
        return Conclusion("failed", Failure("callback", f"the program raised {_describe(error, file)}"))


def _completed(value: object) -> Conclusion:
    if isinstance(value, StepResult):
        return Conclusion("completed", output=value.output, data=plain(value.data))
    if isinstance(value, str | None):
        return Conclusion("completed", output=value)
    data = json.loads(json.dumps(value, default=_as_data, allow_nan=False))
    return Conclusion("completed", output=as_text(data), data=data)


def _as_data(value: Any) -> object:
    if isinstance(value, StepResult):
        return value.output if value.data is None else value.data
    try:
        return plain(value)
    except AttributeError:
        return str(value)


def _describe(error: BaseException, file: str | None) -> str:
    """With the last line of the program's own that it passed through."""
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == file]
    said = error.message if isinstance(error, HarnessError) else error
    return f"{type(error).__name__}: {said}" + (f" (line {lines[-1]})" if lines else "")
