import textwrap
from typing import Annotated

import typer

from harness.cli.output import STDOUT, print_json
from harness.cli.reports.records import Folder, RunId, entry
from harness.cli.text import Styled
from harness.records.reading import open_record, stored_events
from harness.records.transcript import whole_messages

_LABEL_WIDTH = 17
_STYLES = {"tool_call": "cyan", "approval": "cyan", "warning": "yellow", "error": "red", "text": "bold"}


def command(
    run_id: RunId,
    folder: Folder = None,
    follow: Annotated[bool, typer.Option("--follow", help="Go on printing until the run ends.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print every event, as JSON Lines.")] = False,
) -> None:
    """Print what a recorded run said and did."""
    events = stored_events(open_record(run_id, folder), follow=follow)
    if as_json:
        for event in events:
            print_json(event)
        return
    for kind, label, text in map(entry, whole_messages(events)):
        hanging = textwrap.indent(text, " " * (_LABEL_WIDTH + 1)).strip()
        STDOUT.line(Styled(f"{label:{_LABEL_WIDTH}} ", _STYLES.get(kind, "dim")), hanging)
