from typing import Annotated

import typer

from harness.cli.flags import Json
from harness.cli.output import print_json
from harness.contract.errors import HarnessError
from harness.process.live_runs import release_hold


def command(
    token: Annotated[str, typer.Argument(metavar="TOKEN", help="What `harness prepare` printed.")],
    as_json: Json = False,
) -> None:
    """Give back what `harness prepare` took. End the command's processes first. A second call does nothing."""
    if conflicts := release_hold(token):
        raise HarnessError("instruction-conflict", "\n".join(conflicts))
    if as_json:
        print_json({"ok": True})
