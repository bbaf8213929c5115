import os
import sys
from collections.abc import Iterator
from contextlib import closing, suppress
from io import TextIOWrapper
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast

import typer

from harness.adapters._registry import get_adapter
from harness.cli.exits import FAILED, OK
from harness.cli.output import STDERR, STDOUT
from harness.cli.progress import Progress
from harness.cli.text import Styled
from harness.contract.checks import invalid
from harness.contract.errors import HarnessError
from harness.contract.events import Event
from harness.contract.usage import Spend
from harness.process.launch import check_folder

if TYPE_CHECKING:
    from harness.builtin.agent import Agent
    from harness.builtin.patches import Patch

_STYLE_OF_MARK = {"+": "green", "-": "red"}


def command(
    workdir: Annotated[
        str, typer.Option("--workdir", "-d", metavar="DIR", help="Where it works.", show_default="the current folder")
    ] = ".",
    model: Annotated[str | None, typer.Option("--model", "-m", metavar="NAME", help="The model to talk to.")] = None,
    summary_model: Annotated[
        str | None, typer.Option(metavar="NAME", help="The one that summarises older turns. Default: the same.")
    ] = None,
) -> int:
    """Talk to the built-in agent about a folder.

    It shows each patch and waits for your yes. Nothing is stored. `/exit` or Ctrl-D leaves.
    """
    from harness.builtin.agent import Agent, AgentSettings
    from harness.builtin.credentials import NO_CREDENTIAL, method
    from harness.builtin.model import Model
    from harness.builtin.tools import Toolbox
    from harness.builtin.workspace import Workspace

    if not workdir.strip():
        invalid("workdir", "is empty")
    check_folder("workdir", folder := Path(os.path.expanduser(workdir)).absolute())
    if method() is None:
        raise HarnessError("invalid-options", NO_CREDENTIAL)
    resolve, view = get_adapter("builtin").resolve_model, _View()
    settings = AgentSettings(
        model=resolve(model or AgentSettings.model), summary_model=summary_model and resolve(summary_model)
    )
    STDERR.line(Styled("builtin", "bold"), Styled(f" · {settings.model} · {folder} · /exit leaves", "dim"))
    with closing(Workspace(folder)) as workspace, closing(Model(view.show)) as client:
        agent = Agent(settings, client, Toolbox(workspace, _approve), view.show)
        answered = [view.converse(agent, prompt) for prompt in _prompts()]
    return OK if all(answered) else FAILED


class _View:
    def __init__(self) -> None:
        self._progress, self._spent = Progress(), Spend()

    def show(self, event: Event) -> None:
        self._spent += event.spend or Spend()
        self._progress.show(event)

    def converse(self, agent: "Agent", prompt: str) -> bool:
        """Whether the prompt got an answer."""
        from harness.builtin.errors import AgentError

        self._progress, self._spent = Progress(), Spend()
        try:
            answer = agent.answer(prompt)
        except AgentError as error:
            STDERR.line("\n", Styled(f"✗ failed ({error.failure.kind})", "bold red"), f"  {error}")
            return False
        STDERR.line(Styled(answer.evidence, "dim"))
        if not os.path.sameopenfile(STDOUT.fd, STDERR.fd) and not (STDOUT.is_terminal and STDERR.is_terminal):
            STDOUT.line(answer.text + answer.evidence)
        if self._spent.tokens_in and self._spent.tokens_out:
            STDERR.line(Styled(f"tokens {self._spent.tokens_in:,} in, {self._spent.tokens_out:,} out", "dim"))
        return True


def _prompts() -> Iterator[str]:
    cast(TextIOWrapper, sys.stdin).reconfigure(errors="replace")
    if is_typed := sys.stdin.isatty() and STDOUT.is_terminal:
        with suppress(ImportError):
            import readline  # noqa: F401  It gives `input` editing, history, and lines longer than a terminal's own.
    with suppress(EOFError):
        while (line := input("\n> " if is_typed else "").strip()) != "/exit":
            if line:
                yield line
        return
    STDERR.write("\n" if is_typed else "")


def _approve(patch: "Patch") -> bool:
    from harness.builtin.approval import confirm, diff_rows, visible

    if not (sys.stdin.isatty() and STDERR.is_terminal):
        STDERR.line(Styled("! A patch can be approved only at a terminal.", "yellow"))
        return False
    for row in diff_rows(patch, STDERR.width):
        STDERR.line(Styled(row, _STYLE_OF_MARK.get(row[0], "dim")))
    question = Styled(f"Patch {visible(patch.headline)}? [y/N] ", "bold")
    if not (approved := confirm(sys.stdin.fileno(), lambda: STDERR.write(question))):
        STDERR.line()  # Silence and Ctrl-D end no line.
    return approved
