from pathlib import Path
from typing import Annotated

import typer

from harness.batch.report import batch_report
from harness.cli.flags import Json
from harness.cli.output import STDOUT, print_json
from harness.cli.reports.sheet import to_csv
from harness.cli.reports.table import print_report
from harness.contract.checks import invalid


def command(
    folder: Annotated[str, typer.Argument(metavar="DIR", help="The batch's --out folder.")],
    as_json: Json = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print a row for each contender.")] = False,
    as_html: Annotated[bool, typer.Option("--html", help="Print one page, with transcripts and diffs.")] = False,
) -> None:
    """Compare the contenders of a batch, finished or not."""
    if as_json + as_csv + as_html > 1:
        invalid("report", "choose one of --json, --csv and --html")
    if as_html:
        _print_page(Path(folder))
    elif as_json:
        print_json({"ok": True, **batch_report(folder).to_dict()})
    elif as_csv:
        STDOUT.write_rendered(to_csv(batch_report(folder)))
    else:
        print_report(batch_report(folder))


def _print_page(folder: Path) -> None:
    from harness.cli.reports.page import render_page

    with open(STDOUT.fd, "w", encoding="utf-8", closefd=False) as page:  # As it declares, whatever the locale.
        page.writelines(render_page(folder))
