from typing import Annotated

import typer

from harness.cli.commands.skill._flags import Folder, Input, read_input
from harness.cli.exits import FAILED, OK
from harness.cli.flags import Json
from harness.cli.output import STDERR, STDOUT, print_json
from harness.cli.text import Styled
from harness.contract.data import plain_fields
from harness.workflows.skills.fixtures import try_skill
from harness.workflows.skills.skill import load_skill


def command(
    folder: Folder,
    keep_run: Annotated[bool, typer.Option("--keep-run", help="Keep its journal with the skill's runs.")] = False,
    input_file: Input = None,
    as_json: Json = False,
) -> int:
    """Run a skill with the answers in fixtures/responses.json. Its commands really run.

    Exits 1 unless it completes.
    """
    trial = try_skill(load_skill(folder), input=read_input(input_file), keep_run=keep_run, log=STDERR.write)
    if as_json:
        print_json({"ok": not trial.problems, **plain_fields(trial)})
    else:
        for problem in trial.problems:
            STDOUT.line(Styled("✗ ", "bold red"), problem)
        if not trial.problems:
            STDOUT.line(Styled("✓ ", "bold green"), f"run {trial.run_id} completed")
    return FAILED if trial.problems else OK
