from harness.cli.commands.skill._driving import drive, runs_of, unattended_spec, with_agent_flags
from harness.cli.commands.skill._flags import Folder, Input, read_input
from harness.cli.flags import Json
from harness.cli.run_flags import RunFlags


@with_agent_flags
def command(folder: Folder, *, input_file: Input = None, as_json: Json = False, flags: RunFlags) -> int:
    """Start a skill, and print its first request.

    With --harness, each agent task is answered by a real run, and only questions wait for a person.
    Exits 1 if the skill is blocked or refuses, or if a run with --harness has to wait.
    """
    spec = unattended_spec(flags)
    with runs_of(folder).start(read_input(input_file), spec) as run:
        return drive(run, spec, as_json=as_json)
