"""The scenarios in which an agent is refused, or stopped."""

from __future__ import annotations

import shlex
import sys
import threading
from dataclasses import replace
from pathlib import Path

import psutil

from harness.contract.script import HttpError, Say, Shell, Stall, Step
from harness.contract.spec import RunSpec
from harness.process.file_lock import is_locked
from harness.rehearsal.staging import Rehearsal, rehearse
from harness.verification.scenarios.answers import ANSWER, INSTRUCTIONS, begin_writing
from harness.verification.scenarios.expectations import expect_failure, expect_input_sent, expect_workdir_untouched
from harness.verification.scenarios.trial import TIMEOUT_SECONDS, Take, Trial

REFUSED_KEY = HttpError(401, "Invalid API key.")

# A tool that is hard to end. Its processes share a lock, which is free again only when the last of them is dead.
_READY_FILE = "stubborn.ready"
_STUBBORN_PROGRAM = f"""
import fcntl, os, signal, time
for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
    signal.signal(number, signal.SIG_IGN)
lock = open("stubborn.sh")
fcntl.flock(lock, fcntl.LOCK_SH)
if os.fork() == 0:
    os.setsid()
    if os.fork() != 0:
        os._exit(0)
    open("{_READY_FILE}", "w").close()
time.sleep({TIMEOUT_SECONDS})
"""
STUBBORN_FILES = {"stubborn.sh": shlex.join([sys.executable, "-I", "-S", "-c", _STUBBORN_PROGRAM]) + "\n"}
_STUBBORN = Shell("sh stubborn.sh")
_GRACE_SECONDS = 1
_POLL_SECONDS = 0.05


def read_only(trial: Trial) -> None:
    """Under `read-only`, a tool call that would write a file does not."""
    spec, step = begin_writing(trial)
    take = trial.play(replace(spec, permission_policy="read-only", extra_args=()), [step, Say(ANSWER)])
    was_asked = any(not entry.side_call for entry in take.ledger)
    trial.expect(was_asked, "the agent to be asked to write", str(take.result.failure))
    trial.expect_equal("timed_out", False, take.result.timed_out)
    expect_workdir_untouched(trial)


def auth(trial: Trial) -> None:
    """A 401 is an `auth` failure, whether the CLI gives up or is still retrying when time is up."""
    take = trial.play(trial.begin(), [REFUSED_KEY])
    if expect_failure(trial, take, "auth"):
        trial.expect(take.requests, "the model to be called", str(take.result.failure))
    expect_workdir_untouched(trial)


def kill(trial: Trial) -> None:
    """A cancel in mid-tool leaves no process alive, and gives the leased instruction file back."""
    spec = trial.begin(STUBBORN_FILES)
    if trial.capabilities.supports("instructions_file"):
        spec = replace(spec, instructions=INSTRUCTIONS, instructions_via="file")
    take = cancel_in_mid_tool(trial, spec)
    trial.expect(
        not is_locked(trial.workdir.path / "stubborn.sh", even_shared=True),
        "no process to survive",
        "the tool, still alive",
    )
    if not trial.has_shell:
        trial.expect_equal("the processes left in the workdir", [], _processes_in(trial.workdir.path))
    if not expect_failure(trial, take, "cancelled"):
        return
    result = take.result
    if trial.capabilities.supports("budget"):
        trial.expect(result.tokens_in, "the tokens spent so far", result.tokens_in)
    if result.tokens_in is not None:
        trial.expect_equal("usage.partial", True, result.usage.partial)
    expect_input_sent(trial, take)
    expect_workdir_untouched(trial, but=[_READY_FILE])


def budget(trial: Trial) -> None:
    """`max_tokens` ends a run that would otherwise wait on its second model call."""
    spec = replace(trial.begin(STUBBORN_FILES), max_tokens=100, grace_seconds=_GRACE_SECONDS)
    first = trial.harmless_step("echo first") if trial.calls_tools else _STUBBORN
    take = trial.play(spec, [first, Stall(TIMEOUT_SECONDS)])
    if expect_failure(trial, take, "budget"):
        trial.expect_equal("termination", "over-limit", take.result.termination)
        trial.expect_equal("usage.partial", True, take.result.usage.partial)


def cancel_in_mid_tool(trial: Trial, spec: RunSpec) -> Take:
    """Cancel a run while the tool in `STUBBORN_FILES` runs, after one whole step if the CLI can take two.

    An agent with no shell has no slow tool, so it is cancelled while it waits for its second reply.
    """
    slow = _STUBBORN if trial.has_shell else Stall(TIMEOUT_SECONDS)
    script: list[Step] = [trial.harmless_step("echo first"), slow] if trial.calls_tools else [slow]
    cancel = threading.Event()

    def cancel_when_ready(rehearsal: Rehearsal) -> None:
        while not cancel.wait(_POLL_SECONDS):
            if (trial.workdir.path / _READY_FILE).exists() if trial.has_shell else rehearsal.model.requests[1:]:
                cancel.set()

    with rehearse(replace(spec, cancel=cancel, grace_seconds=_GRACE_SECONDS), script) as rehearsal:
        watcher = threading.Thread(target=cancel_when_ready, args=[rehearsal])
        watcher.start()
        try:
            return trial.take(rehearsal)
        finally:
            cancel.set()
            watcher.join()


def _processes_in(folder: Path) -> list[int]:
    return [process.pid for process in psutil.process_iter(["cwd"]) if process.info["cwd"] == str(folder)]
