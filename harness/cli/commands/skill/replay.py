from harness.cli.commands.skill._driving import print_step, runs_of
from harness.cli.commands.skill._flags import RunId, SkillOption
from harness.cli.flags import Json
from harness.cli.output import STDERR


def command(run_id: RunId, skill: SkillOption = ".", as_json: Json = False) -> None:
    """Check that the program still comes to where a run stands. No command is run, and nothing is changed."""
    runs = runs_of(skill)
    step = runs.replay(history := runs.read(run_id))
    STDERR.line("The program matches the journal.")
    print_step(history, runs.skill.name, step, ok=True, as_json=as_json)
