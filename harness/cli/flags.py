"""Flags that many commands share."""

from typing import Annotated

import typer

Json = Annotated[bool, typer.Option("--json", help="Print one JSON object, also on a refusal.")]
Names = Annotated[list[str] | None, typer.Argument(metavar="NAME...", help="Harnesses. Default: all.")]
