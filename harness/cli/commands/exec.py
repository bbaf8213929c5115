import signal
from dataclasses import replace

from harness.cli.exits import FAILED
from harness.cli.output import STDERR
from harness.cli.rehearsing import Rehearse, Script, rehearsing, steps_of
from harness.cli.run_flags import Prompt, RunFlags, with_run_flags
from harness.cli.signals import cancel_on_signal
from harness.cli.text import Styled
from harness.contract.result import RunResult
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
    rehearse: Rehearse = False,
    script: Script = None,
    flags: RunFlags,
) -> int:
    """Run an agent's own interface on this terminal, with its tree owned and its files restored.

    The prompt may be left out. There is no timeout unless you set one. The exit status is the agent's.
    """
    steps = steps_of(rehearse, script)
    spec = flags.spec(prompt, prompt="", timeout_seconds=None)
    headless = replace(spec, prompt=spec.prompt or "A rehearsal is planned as a headless run, which needs a prompt.")
    with rehearsing(headless, steps) as staged:
        result = run_in_foreground(replace(staged, prompt=spec.prompt, cancel=cancel_on_signal()))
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
