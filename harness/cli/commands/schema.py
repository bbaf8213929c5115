import json
from typing import Annotated

import typer

from harness.cli.flags import Json
from harness.cli.output import STDOUT, print_json
from harness.hosts.schemas import TYPES, json_schema


def command(
    name: Annotated[str | None, typer.Argument(metavar="TYPE", help=f"One of {', '.join(TYPES)}.")] = None,
    as_json: Json = False,
) -> None:
    """Print the JSON Schema of a type, or an object with all of them by name."""
    schema = {each: json_schema(each) for each in TYPES} if name is None else json_schema(name)
    if as_json:
        print_json(schema)
    else:
        STDOUT.line(json.dumps(schema, indent=2))
