from harness.cli.commands.skill._driving import answerer_for, drive, runs_of, with_agent_flags
from harness.cli.commands.skill._flags import Folder, Input, read_input
from harness.cli.flags import Json
from harness.cli.rehearsing import Rehearse, Script
from harness.cli.run_flags import RunFlags


@with_agent_flags
def command(
    folder: Folder,
    *,
    input_file: Input = None,
    rehearse: Rehearse = False,
    script: Script = None,
    as_json: Json = False,
    flags: RunFlags,
) -> int:
    """Start a skill, and print its first request.

    With --harness, each agent task is answered by a real run, and only questions wait for a person.
    Exits 1 if the skill is blocked or refuses, or if a run with --harness has to wait.
    """
    answerer = answerer_for(flags, rehearse, script)
    with runs_of(folder).start(read_input(input_file)) as run:
        return drive(run, answerer, as_json=as_json)
