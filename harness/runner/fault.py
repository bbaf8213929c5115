"""Whose fault a failure was. Batches, workflows and skills give a verdict only on what was the agent's.

| Whose    | For instance                                                                | A verdict?              |
|----------|-----------------------------------------------------------------------------|-------------------------|
| agent    | wrong work; its context overflowed; it ran out of turns, time or its budget | yes                     |
| provider | an outage, a rate or spend limit, a bad key, an unknown model               | no: wait, or stop       |
| machine  | a shutdown, a signal from outside, a dead keeper, no disk or processes left | no: do it again         |
"""

from __future__ import annotations

import os
import re
from typing import Literal

from harness.contract.result import RunResult, SubprocOutcome
from harness.contract.spec import StrPath
from harness.runner.verdict import outside_signal

Party = Literal["agent", "provider", "machine"]

_OF_THE_PROVIDER = ("auth", "rate-limit", "provider")
_OF_THE_MACHINE = ("launch", "cancelled", "callback")
_CANNOT_FORK = r"(?i)\S{1,200}: (?:(?:line )?\d+: )?(?:cannot fork|can't fork|v?fork: )"
_NO_SPACE = "No space left on device"
_FULL, _NEARLY_FULL = 64 << 10, 256 << 20


def whose_fault(outcome: SubprocOutcome, workdir: StrPath | None = None) -> Party | None:
    """For an agent's run, or for a command that judges its work. None if nothing went wrong.

    `machine` includes whoever operates it, and so a cancellation. With `workdir`, a full disk there counts too.
    """
    if outcome.interruption is not None:
        return "machine"
    party = _of_run(outcome) if isinstance(outcome, RunResult) else _of_command(outcome)
    return "machine" if party == "agent" and workdir and lacked_space(workdir, outcome) else party


def lacked_space(folder: StrPath, outcome: SubprocOutcome | None = None) -> bool:
    """Whether that disk is full, or is nearly so and `outcome` says that it was: a command may have tidied up."""
    complained = outcome is not None and any(_NO_SPACE in text for text in (outcome.stdout, outcome.stderr))
    try:
        disk = os.statvfs(folder)
    except FileNotFoundError:
        return False
    has_no_bytes = disk.f_blocks > 0 and disk.f_bavail * disk.f_frsize < (_NEARLY_FULL if complained else _FULL)
    return has_no_bytes or (disk.f_files > 0 and disk.f_favail == 0)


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
    # Only the shell's own words count. Any other error may be a test's, or come from the agent's code.
    last_line = (outcome.stderr.strip() or outcome.stdout.strip()).rpartition("\n")[2]
    return "machine" if outcome.termination == "exited" and re.match(_CANNOT_FORK, last_line) else "agent"
