from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import Annotated

import typer

from harness.cli.exits import FAILED, OK, READER_LEFT
from harness.cli.flags import Json
from harness.cli.output import STDOUT, cancel_when_reader_leaves, print_json
from harness.cli.run_flags import Prompt, RunFlags, with_run_flags
from harness.cli.signals import cancel_on_signal
from harness.contract.checks import invalid
from harness.contract.events import Event
from harness.contract.result import RunResult
from harness.contract.spec import RunSpec
from harness.runner.running import run


@with_run_flags()
def command(
    prompt: Prompt = None,
    *,
    as_json: Json = False,
    events: Annotated[bool, typer.Option("--events", help="Print Events as JSON Lines, and the result last.")] = False,
    rehearse: Annotated[
        bool, typer.Option("--rehearse", help="Run the real CLI against a scripted model, for free.")
    ] = False,
    script: Annotated[str | None, typer.Option(metavar="FILE", help="What that model should say and do.")] = None,
    flags: RunFlags,
) -> int:
    """Run an agent on a prompt.

    The answer goes to stdout, progress to stderr. Exits 0 if the run was ok, 1 if it failed, 2 if it was refused.
    """
    if script is not None and not rehearse:
        invalid("--script", "needs --rehearse")
    spec = flags.spec(prompt)
    with _rehearsing(spec, script) if rehearse else nullcontext(spec) as spec:
        cancel_when_reader_leaves(cancel := cancel_on_signal())
        spec = replace(spec, cancel=cancel)
        if as_json or events:
            return _run_for_a_program(replace(spec, on_event=_print_event if events else None))
        return _run_for_a_person(spec)


def _run_for_a_program(spec: RunSpec) -> int:
    result = run(spec)
    print_json(result.to_dict())
    return _status(result)


def _run_for_a_person(spec: RunSpec) -> int:
    from harness.cli.progress import Progress

    progress = Progress()
    result = run(replace(spec, on_event=progress.show))
    if STDOUT.reader_has_left():
        return READER_LEFT
    progress.conclude(result)
    return _status(result)


def _print_event(event: Event) -> None:
    print_json(event.to_dict())


def _status(result: RunResult) -> int:
    return OK if result.ok else FAILED


@contextmanager
def _rehearsing(spec: RunSpec, script: str | None) -> Iterator[RunSpec]:
    from harness.rehearsal import load_script, rehearse

    with rehearse(spec) if script is None else rehearse(spec, load_script(script)) as rehearsal:
        yield rehearsal.spec
