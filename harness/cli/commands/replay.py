from typing import Annotated

import typer

from harness.cli.exits import FAILED, OK
from harness.cli.flags import Json
from harness.cli.output import STDERR, print_json
from harness.cli.progress import Progress
from harness.cli.reports.records import Folder, RunId
from harness.cli.signals import cancel_on_signal
from harness.replaying import replay

Workdir = Annotated[
    str | None, typer.Option("--workdir", "-d", metavar="DIR", help="Where its tools run. Default: the recorded one.")
]


def command(run_id: RunId, workdir: Workdir = None, folder: Folder = None, as_json: Json = False) -> int:
    """Run a recorded run again on its model's replies, for free.

    The CLI and its tools really run. Exits 0 if the replay was ok and never diverged from the record, and else 1.
    """
    progress = None if as_json else Progress()
    result = replay(run_id, workdir, folder, cancel=cancel_on_signal(), on_event=progress.show if progress else None)
    if progress is None:
        print_json(result.to_dict())
    else:
        progress.conclude(result)
        if result.diverged_at is None:
            STDERR.line("The replay matched the record.")
    return OK if result.ok and result.diverged_at is None else FAILED
