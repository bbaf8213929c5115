from typing import Annotated

import typer

from harness.cli.flags import Json
from harness.cli.output import print_json
from harness.cli.reports.records import Folder, RunId
from harness.contract.checks import invalid, suggestion
from harness.records.atif import to_atif
from harness.records.reading import open_record

_FORMATS = {"atif": to_atif}


def command(
    run_id: RunId,
    form: Annotated[str, typer.Option("--format", metavar="NAME", help="atif, Harbor's trajectory format.")] = "atif",
    folder: Folder = None,
    as_json: Json = False,
) -> None:
    """Print a recorded run in another tool's format."""
    if (convert := _FORMATS.get(form.lower())) is None:
        invalid("--format", f"there is no {form!r}. {suggestion(form, _FORMATS)}")
    print_json(convert(open_record(run_id, folder)))
