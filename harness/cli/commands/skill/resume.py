from typing import Annotated, cast, get_args

import typer

from harness.cli.commands.skill._driving import drive, runs_of, unattended_spec, with_agent_flags
from harness.cli.commands.skill._flags import RunId, SkillOption
from harness.cli.files import read_text
from harness.cli.flags import Json
from harness.cli.run_flags import RunFlags
from harness.contract.checks import invalid
from harness.documents.reading import parse_json
from harness.workflows.engine.commands import Remedy, resolve_interrupted
from harness.workflows.skills.wire import Response


@with_agent_flags
def command(
    run_id: RunId,
    *,
    response: Annotated[str | None, typer.Option(metavar="FILE", help="A response envelope. `-` is stdin.")] = None,
    accept_new_digest: Annotated[
        bool, typer.Option("--accept-new-digest", help="Go on although the skill's source has changed.")
    ] = False,
    interrupted: Annotated[
        str | None, typer.Option(metavar="HOW", help="For a command that a crash cut short: rerun or fail.")
    ] = None,
    skill: SkillOption = ".",
    as_json: Json = False,
    flags: RunFlags,
) -> int:
    """Go on with a saved run: with a response, or from where it stopped."""
    if interrupted is not None and (response is not None or interrupted not in get_args(Remedy)):
        invalid("--interrupted", "takes rerun or fail, and does not go with --response")
    given, spec = None if response is None else _read_response(response), unattended_spec(flags)
    with runs_of(skill).open(run_id, spec) as run:
        if given:
            run.respond(given, accept_new_digest=accept_new_digest)
        else:
            run.prepare_to_resume(accept_new_digest=accept_new_digest)
        if interrupted:
            resolve_interrupted(run.journal, cast(Remedy, interrupted))
        return drive(run, spec, as_json=as_json)


def _read_response(path: str) -> Response:
    return Response.parse("--response", parse_json(read_text("--response", path), "--response"))
