"""How the `agent` commands name an agent."""

from typing import Annotated, Any

import typer

from harness.agents.collection import choose_agent
from harness.cli.run_flags import RunFlags

Folder = Annotated[str, typer.Argument(metavar="FOLDER", help="An agent's folder, or a collection of them.")]
Name = Annotated[str | None, typer.Option("--name", metavar="NAME", help="Which agent of the collection.")]


class AgentFlags(RunFlags):
    """Run flags that apply an agent, on its collection's harness unless they name another."""

    def __init__(self, flags: RunFlags, folder: str, name: str | None, **defaults: Any) -> None:
        self._flags = flags
        self._agent, harness = choose_agent(folder, name)
        self._defaults = {"harness": harness, **defaults}

    def data(self, prompt: str | None = None, /, **defaults: Any) -> dict[str, Any]:
        return self._flags.data(prompt, **self._defaults | defaults) | {"agent": self._agent}
