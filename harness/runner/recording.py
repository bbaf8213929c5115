"""Keeping the record of a run. This is imported only for a spec that asks for one."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from harness.contract.errors import HarnessError
from harness.contract.result import RunResult
from harness.process.launch import Launch
from harness.process.steps import Offload, Steps
from harness.records.writing import RecordWriter
from harness.runner.output import finished_event
from harness.scope.cli_version import cli_version
from harness.scope.planning import Plan, requested_model
from harness.scope.spec_data import spec_to_data


def recorded(plan: Plan, launch: Launch, steps: Callable[[RecordWriter], Steps[RunResult]]) -> Steps[RunResult]:
    """Do `steps`, which write the output and events, inside a record that gets their result."""
    about = describe(plan)
    yield Offload(lambda: about.update(cli_version=cli_version(plan.adapter, launch)))
    assert plan.spec.record is not None
    with RecordWriter(plan.spec.record, plan.command.run_id, kind="run", about=about) as writer:
        try:
            result = yield from steps(writer)
        except HarnessError:
            writer.discard()
            raise
        writer.event(finished_event(result))
        writer.finish(_with_warnings(result, writer).to_dict())
        return _with_warnings(result, writer)


def describe(plan: Plan) -> dict[str, Any]:
    """What a record's index says of a run. Of `env` it has only the names."""
    options = spec_to_data(plan.spec)
    return {
        "harness": options.pop("harness"),
        "cli_version": None,
        "model": requested_model(plan.spec),
        "workdir": str(plan.command.cwd),
        "prompt": options.pop("prompt"),
        "options": {name: value for name, value in options.items() if name not in ("model", "workdir", "record")},
        "env_names": sorted(plan.spec.env or ()),
    }


def _with_warnings(result: RunResult, writer: RecordWriter) -> RunResult:
    return replace(result, warnings=[*result.warnings, *writer.warnings])
