from typing import Annotated

import typer

from harness.agents.collection import choose_agent
from harness.cli.commands.agent._arguments import Folder, Name
from harness.cli.flags import Json
from harness.cli.output import STDERR, STDOUT, print_json
from harness.cli.text import Styled
from harness.contract.checks import invalid


def command(
    folder: Folder,
    *,
    harness: Annotated[str | None, typer.Option("--harness", "-h", metavar="NAME", help="Whose files.")] = None,
    target: Annotated[str, typer.Option(metavar="DIR", help="The project. Default: the current folder.")] = ".",
    name: Name = None,
    as_json: Json = False,
) -> None:
    """Write an agent as a CLI's own project files. Only files from an earlier install of it are replaced."""
    agent, default_harness = choose_agent(folder, name)
    harness = harness or default_harness or invalid("harness", "choose one with -h NAME. `harness list` shows them.")
    bundle = agent.bundle(harness, name=name)
    paths = [str(path) for path in bundle.write(target)]
    if as_json:
        print_json({"ok": True, "harness": harness, "name": bundle.name, "files": paths, "left_out": bundle.left_out})
        return
    for path in paths:
        STDOUT.line(path)
    if bundle.left_out:
        STDERR.line(Styled("Not installed: ", "yellow"), ", ".join(bundle.left_out))
