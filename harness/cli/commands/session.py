from contextlib import ExitStack, suppress
from typing import Annotated

import typer

from harness.cli.flags import Json
from harness.cli.output import cancel_when_reader_leaves, print_json
from harness.cli.signals import cancel_on_signal
from harness.contract.checks import invalid


def command(
    rehearse: Annotated[
        bool, typer.Option("--rehearse", help="Run the real CLI against a scripted model, for free.")
    ] = False,
    script: Annotated[str | None, typer.Option(metavar="FILE", help="What that model should say and do.")] = None,
    as_json: Json = False,
) -> None:
    """Hold a live session, as JSON Lines on stdin and stdout.

    Send {"id": 1, "method": "open", "params": SPEC}, then start_turn, respond_approval, interrupt and the rest.
    Closing stdin ends the session.
    """
    import asyncio

    from harness.rehearsal.script_file import load_script
    from harness.rehearsal.staging import DEFAULT_SCRIPT
    from harness.sessions.rehearsal import rehearse_session
    from harness.sessions.service import Service
    from harness.sessions.serving import serve_stdin
    from harness.sessions.spec import SessionSpec

    if script is not None and not rehearse:
        invalid("--script", "needs --rehearse")
    steps = DEFAULT_SCRIPT if script is None else load_script(script)
    with ExitStack() as rehearsals:

        def stage(spec: SessionSpec) -> SessionSpec:
            return rehearsals.enter_context(rehearse_session(spec, steps)).spec if rehearse else spec

        cancel_when_reader_leaves(cancel := cancel_on_signal())
        asyncio.run(serve_stdin(Service(_print_if_read, stage), cancel))


def _print_if_read(message: object) -> None:
    with suppress(BrokenPipeError):  # The reader's leaving ends the session by itself.
        print_json(message)
