import signal
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import Annotated

import typer

from harness.cli.exits import FAILED
from harness.cli.output import STDERR
from harness.cli.run_flags import Prompt, RunFlags, with_run_flags
from harness.cli.signals import cancel_on_signal
from harness.cli.text import Styled
from harness.contract.checks import invalid
from harness.contract.result import RunResult
from harness.contract.spec import RunSpec
from harness.hosts.foreground import run_in_foreground

_HEADLESS_ONLY = (
    "stdin",
    "output_schema",
    "inactivity_timeout_seconds",
    "max_cost_usd",
    "max_tokens",
    "max_output_bytes",
)


@with_run_flags(without=_HEADLESS_ONLY)
def command(
    prompt: Prompt = None,
    *,
    rehearse: Annotated[
        bool, typer.Option("--rehearse", help="Run the real CLI against a scripted model, for free.")
    ] = False,
    script: Annotated[str | None, typer.Option(metavar="FILE", help="What that model should say and do.")] = None,
    flags: RunFlags,
) -> int:
    """Run an agent's own interface on this terminal, with its tree owned and its files restored.

    The prompt may be left out. There is no timeout unless you set one. The exit status is the agent's.
    """
    if script is not None and not rehearse:
        invalid("--script", "needs --rehearse")
    spec = flags.spec(prompt, prompt="", timeout_seconds=None)
    with _rehearsing(spec, script) if rehearse else nullcontext(spec) as spec:
        result = run_in_foreground(replace(spec, cancel=cancel_on_signal()))
    for warning in result.warnings:
        STDERR.line(Styled(f"! {warning}", "yellow"))
    return _status(result)


def _status(result: RunResult) -> int:
    if result.termination == "exited":
        return result.exit_code
    if result.termination == "signaled" and result.signal is not None:
        if result.signal == "SIGINT":  # Only a death by it tells a shell to leave its loop or script.
            signal.signal(signal.SIGINT, signal.SIG_DFL)
            signal.raise_signal(signal.SIGINT)
        return 128 - result.exit_code
    STDERR.line(Styled("error: ", "bold red"), str(result.failure))
    return FAILED


@contextmanager
def _rehearsing(spec: RunSpec, script: str | None) -> Iterator[RunSpec]:
    from harness.rehearsal import load_script, rehearse

    headless = replace(spec, prompt=spec.prompt or "A rehearsal is planned as a headless run, which needs a prompt.")
    with rehearse(headless) if script is None else rehearse(headless, load_script(script)) as rehearsal:
        yield replace(rehearsal.spec, prompt=spec.prompt)
