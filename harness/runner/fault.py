"""Whose fault a failure was. Batches, workflows and skills give a verdict only on what was the agent's.

| Whose    | For instance                                                                | A verdict?              |
|----------|-----------------------------------------------------------------------------|-------------------------|
| agent    | wrong work; its context overflowed; it ran out of turns, time or its budget | yes                     |
| provider | an outage, a rate or spend limit, a bad key, an unknown model               | no: wait, or stop       |
| machine  | a shutdown, a signal from outside, a dead keeper, no disk or processes left | no: do it again         |
"""

from __future__ import annotations

from typing import Literal

from harness.contract.result import RunResult, SubprocOutcome
from harness.parsers import classify
from harness.parsers._failures import is_machine_fault
from harness.runner.verdict import outside_signal

Party = Literal["agent", "provider", "machine"]

_OF_THE_PROVIDER = ("auth", "rate-limit", "provider")
_OF_THE_MACHINE = ("launch", "cancelled", "callback")


def whose_fault(outcome: SubprocOutcome) -> Party | None:
    """For an agent's run, or for a command that judges its work. None if nothing went wrong.

    `machine` includes whoever operates it, and so a cancellation.
    """
    if outcome.interruption is not None:
        return "machine"
    return _of_run(outcome) if isinstance(outcome, RunResult) else _of_command(outcome)


def _of_run(result: RunResult) -> Party | None:
    if (failure := result.failure) is None:
        return None
    if failure.kind in _OF_THE_PROVIDER:
        return "provider"
    never_began = failure.kind == "permission" and not result.tokens_in
    return "machine" if failure.kind in _OF_THE_MACHINE or failure.retryable or never_began else "agent"


def _of_command(outcome: SubprocOutcome) -> Party | None:
    if outcome.termination in ("cancelled", "launch-failed", "callback-error") or outside_signal(outcome):
        return "machine"
    if outcome.exit_code == 0:
        return None
    # Only its dying words count. Further up, a failing test may quote any error at all.
    last_line = (outcome.stderr.strip() or outcome.stdout.strip()).rpartition("\n")[2]
    return "machine" if outcome.termination == "exited" and is_machine_fault(classify(last_line)) else "agent"
