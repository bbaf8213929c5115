"""The scenarios in which an agent is stopped."""

from __future__ import annotations

import shlex
import sys
import threading
from dataclasses import replace
from pathlib import Path

import psutil

from harness.contract.script import Shell, Stall, Step
from harness.contract.spec import RunSpec
from harness.process.file_lock import is_locked
from harness.rehearsal import Rehearsal, rehearse
from harness.verification.scenarios.answers import INSTRUCTIONS
from harness.verification.scenarios.scenario_run import TIMEOUT_SECONDS, ObservedRun, ScenarioRun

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


def kill(scenario: ScenarioRun) -> None:
    """A cancel in mid-tool leaves no process alive, and gives the leased instruction file back."""
    spec = scenario.begin(STUBBORN_FILES)
    if scenario.capabilities.supports("instructions_file"):
        spec = replace(spec, instructions=INSTRUCTIONS, instructions_via="file")
    run = cancel_in_mid_tool(scenario, spec)
    has_survivor = is_locked(scenario.workdir.path / "stubborn.sh", even_shared=True)
    scenario.expect(not has_survivor, "no process to survive", "the tool, still alive")
    if not scenario.has_shell:
        scenario.expect_equal("the processes left in the workdir", [], _processes_in(scenario.workdir.path))
    if not scenario.expect_failure(run, "cancelled"):
        return
    result = run.result
    if scenario.capabilities.supports("budget"):
        scenario.expect(result.tokens_in, "the tokens spent so far", result.tokens_in)
    if result.tokens_in is not None:
        scenario.expect_equal("usage.partial", True, result.usage.partial)
    scenario.expect_input_sent(run)
    scenario.expect_workdir_untouched(but=[_READY_FILE])


def budget(scenario: ScenarioRun) -> None:
    """`max_tokens` ends a run that would otherwise wait on its second model call."""
    spec = replace(scenario.begin(STUBBORN_FILES), max_tokens=100, grace_seconds=_GRACE_SECONDS)
    first = scenario.harmless_step("echo first") if scenario.calls_tools else _STUBBORN
    run = scenario.run(spec, [first, Stall(TIMEOUT_SECONDS)])
    if scenario.expect_failure(run, "budget"):
        scenario.expect_equal("termination", "over-limit", run.result.termination)
        scenario.expect_equal("usage.partial", True, run.result.usage.partial)


def cancel_in_mid_tool(scenario: ScenarioRun, spec: RunSpec) -> ObservedRun:
    """Cancel a run while the tool in `STUBBORN_FILES` runs, after one whole step if the CLI can take two.

    An agent with no shell has no slow tool, so it is cancelled while it waits for its second reply.
    """
    slow = _STUBBORN if scenario.has_shell else Stall(TIMEOUT_SECONDS)
    script: list[Step] = [scenario.harmless_step("echo first"), slow] if scenario.calls_tools else [slow]
    cancel = threading.Event()

    def cancel_when_ready(rehearsal: Rehearsal) -> None:
        while not cancel.wait(_POLL_SECONDS):
            if (scenario.workdir.path / _READY_FILE).exists() if scenario.has_shell else rehearsal.model.requests[1:]:
                cancel.set()

    with rehearse(replace(spec, cancel=cancel, grace_seconds=_GRACE_SECONDS), script) as rehearsal:
        watcher = threading.Thread(target=cancel_when_ready, args=[rehearsal])
        watcher.start()
        try:
            return scenario.run_in(rehearsal)
        finally:
            cancel.set()
            watcher.join()


def _processes_in(folder: Path) -> list[int]:
    return [process.pid for process in psutil.process_iter(["cwd"]) if process.info["cwd"] == str(folder)]
