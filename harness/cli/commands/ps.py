import os

from harness.cli.flags import Json
from harness.cli.output import STDOUT, print_json
from harness.cli.summary import format_duration
from harness.cli.tables import print_table
from harness.cli.text import Styled
from harness.contract.data import plain
from harness.process.live_runs import LiveRun, live_runs

_SHORT_ID = 8


def command(as_json: Json = False) -> None:
    """List your live runs, whichever process started them."""
    runs = list(live_runs().values())
    if as_json:
        print_json({"runs": plain(runs)})
    elif runs:
        print_table(["id", "harness", "age", "processes", "memory", "workdir"], map(_row, runs))
    else:
        STDOUT.line("No live runs.")


def _row(run: LiveRun) -> list[str | Styled]:
    return [
        Styled(run.id[:_SHORT_ID], "bold"),
        run.harness or Styled(f"({os.path.basename(run.program)})", "dim"),
        format_duration(run.age_seconds),
        str(run.processes),
        f"{run.memory_bytes / (1 << 20):,.0f} MiB",
        run.workdir,
    ]
