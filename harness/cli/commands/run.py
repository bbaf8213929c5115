from dataclasses import replace

from harness.cli.exits import FAILED, OK, READER_LEFT
from harness.cli.flags import Events, Json
from harness.cli.output import STDOUT, cancel_when_reader_leaves, print_json
from harness.cli.run_flags import Prompt, RunFlags, with_run_flags
from harness.cli.signals import cancel_on_signal
from harness.contract.events import Event
from harness.contract.result import RunResult
from harness.contract.spec import RunSpec
from harness.runner.running import run


@with_run_flags()
def command(prompt: Prompt = None, *, as_json: Json = False, events: Events = False, flags: RunFlags) -> int:
    """Run an agent on a prompt.

    The answer goes to stdout, progress to stderr. Exits 0 if the run was ok, 1 if it failed, 2 if it was refused.
    """
    spec = replace(flags.spec(prompt), cancel=(cancel := cancel_on_signal()))
    cancel_when_reader_leaves(cancel)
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
