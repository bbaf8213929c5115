"""A rehearsal's script, in the words of the CLI that it is played to."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence

from harness.adapters import Adapter
from harness.contract.script import DEFAULT_SCRIPT, CallTool, Say, Shell, Step
from harness.contract.spec import AgentOptions
from harness.scope.schema import AnswerSchema
from harness.scripted_model.schemas import example


def script_of(adapter: Adapter, options: AgentOptions) -> Sequence[Step]:
    """The default script's answer is made to fit the schema."""
    script = DEFAULT_SCRIPT if isinstance(options.rehearse, bool) else options.rehearse
    if options.output_schema is None or script != DEFAULT_SCRIPT:
        return script
    return default_script(AnswerSchema(options.output_schema), adapter.schema_tool)


def default_script(schema: AnswerSchema | None, schema_tool: str | None) -> Sequence[Step]:
    """One answer that fits `schema`, given through `schema_tool` too if the CLI has been offered one."""
    if schema is None:
        return DEFAULT_SCRIPT
    answer = example(schema.json_schema, "A rehearsal.")
    call = [CallTool(schema_tool, answer)] if schema_tool and isinstance(answer, dict) else []
    return [*call, Say(json.dumps(answer))]


def in_words_of(adapter: Adapter, script: Iterable[Step]) -> list[Step]:
    """The script, with the replies that make this CLI run a command or end its turn."""

    def translate(step: Step) -> Step:
        if isinstance(step, Shell):
            return adapter.shell_step(step)
        return adapter.answer_step(step) if isinstance(step, Say) and not step.truncated else step

    return [translate(step) for step in script]
