"""Arguments that several of these commands share."""

from typing import Annotated, Any

import typer

from harness.cli.files import read_text
from harness.documents.reading import parse_json

Folder = Annotated[str, typer.Argument(metavar="FOLDER", help="The skill's folder.")]
RunId = Annotated[str, typer.Argument(metavar="RUN_ID", help="The run_id of a request.")]
SkillOption = Annotated[str, typer.Option("--skill", metavar="FOLDER", help="The skill's folder.")]
Input = Annotated[str | None, typer.Option("--input", metavar="FILE", help="JSON for the program. `-` is stdin.")]
Agents = Annotated[
    list[str] | None,
    typer.Option("--agent", metavar="NAMES", help="Agents, with commas between, or auto. See `harness skill agents`."),
]
Root = Annotated[str | None, typer.Option(metavar="DIR", help="The project's folder. Default: the git repository.")]
Language = Annotated[str, typer.Option(metavar="NAME", help="python, typescript, go or rust.")]


def read_input(path: str | None) -> Any:
    return None if path is None else parse_json(read_text("--input", path), "--input")
