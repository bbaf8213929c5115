"""Rehearsing a step. Each has a scripted model of its own, which plays the script from its start."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from harness.adapters._registry import get_adapter
from harness.contract.script import CallTool, Say, Step
from harness.contract.spec import RunSpec
from harness.scope.schema import AnswerSchema


@contextmanager
def staged(spec: RunSpec, rehearsal: bool | Sequence[Step]) -> Iterator[RunSpec]:
    if rehearsal is False:
        yield spec
        return
    from harness.rehearsal import rehearse

    with rehearse(spec, _fitting_script(spec) if rehearsal is True else rehearsal) as stage:
        yield stage.spec


def _fitting_script(spec: RunSpec) -> Sequence[Step]:
    from harness.contract.script import DEFAULT_SCRIPT
    from harness.scripted_model.schemas import example

    if spec.output_schema is None:
        return DEFAULT_SCRIPT
    answer = example(AnswerSchema(spec.output_schema).json_schema, "A rehearsal.")
    tool = get_adapter(spec.harness).schema_tool
    call = [CallTool(tool, answer)] if tool and isinstance(answer, dict) else []
    return [*call, Say(json.dumps(answer))]
