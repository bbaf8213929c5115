from typing import Annotated, Any

import typer

from harness.cli.commands.skill._driving import drive, runs_of, unattended_spec, with_agent_flags
from harness.cli.commands.skill._flags import RunId, SkillOption
from harness.cli.files import read_text
from harness.cli.flags import Json
from harness.cli.run_flags import RunFlags
from harness.contract.checks import invalid
from harness.documents.reading import parse_json
from harness.workflows.engine.rejections import reject
from harness.workflows.skills.responses import require_pending


@with_agent_flags
def command(
    run_id: RunId,
    *,
    value: Annotated[str | None, typer.Option(metavar="TEXT", help="The answer to a question.")] = None,
    result_json: Annotated[str | None, typer.Option(metavar="JSON", help="A task's result. `-` is stdin.")] = None,
    skill: SkillOption = ".",
    as_json: Json = False,
    flags: RunFlags,
) -> int:
    """Answer the pending request, and print the next."""
    runs = runs_of(skill)
    # Read before anything that can wait, so that the loser of a race cannot answer the request after this one.
    request = require_pending(runs.read(run_id))
    result, spec = _result(value, result_json), unattended_spec(flags)
    if value is not None and request.kind != "ask_user":
        reject("wrong-request", f"{request.id!r} is an agent task, so answer it with --result-json")
    with runs.open(run_id, spec) as run:
        run.answer(request, result)
        return drive(run, spec, as_json=as_json)


def _result(value: str | None, result_json: str | None) -> Any:
    if (value is None) == (result_json is None):
        invalid("respond", "give exactly one of --value and --result-json")
    if result_json is None:
        return {"value": value}
    return parse_json(read_text("--result-json", "-") if result_json == "-" else result_json, "--result-json")
