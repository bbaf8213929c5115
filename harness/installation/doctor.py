"""What stands between this machine and a run of each harness. No model is asked anything."""

from __future__ import annotations

import os
import re
import shlex
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from harness.adapters import Adapter
from harness.adapters._registry import get_adapter, list_adapters
from harness.contract.checks import check_value
from harness.contract.data import plain_fields
from harness.contract.result import SubprocOutcome
from harness.installation.registries import unmet_node_requirement
from harness.process.folders import temporary_workdir
from harness.process.subprocesses import run_subprocess
from harness.scope.cli_version import version_in
from harness.scope.launching import locate

_MOST_AT_ONCE = 8


@dataclass(frozen=True, kw_only=True)
class Diagnosis:
    """The state of one harness on this machine. None means unknown."""

    harness: str
    """Its name, as `RunSpec.harness` takes it."""
    verified_version: str | None
    """The version that the adapter was written against."""
    installed: bool = False
    """Whether a run would find its executable."""
    path: Path | None = None
    """The executable that a run would use."""
    version: str | None = None
    """The version that the executable reports."""
    node_ok: bool | None = None
    """Whether Node is new enough to run the CLI or, if it is missing, to install it. None if it needs no Node."""
    signed_in: bool | None = None
    """None if the CLI has no way to say, or did not answer."""
    problem: str | None = None
    """The first thing that would stop a run. Another version than the verified one is not a problem."""
    fix: str | None = None
    """What to do about `problem`."""

    def to_dict(self) -> dict[str, Any]:
        """Its fields, as JSON holds them."""
        return plain_fields(self)


def doctor(names: Sequence[str] | None = None, *, timeout_seconds: float = 60) -> list[Diagnosis]:
    """Diagnose these harnesses, or all of them. The timeout applies to each question put to a CLI.

    A CLI that is missing, broken or silent is a `problem` in its diagnosis. Only a wrong argument raises
    `HarnessError`. Ctrl-C ends every CLI that is being asked.
    """
    check_value("names", names, Sequence[str] | None)
    check_value("timeout_seconds", timeout_seconds, float)
    adapters = [get_adapter(name) for name in (list_adapters() if names is None else names)]
    cancel = threading.Event()
    with ThreadPoolExecutor(min(2 * (os.cpu_count() or 1), _MOST_AT_ONCE)) as pool:
        try:
            return list(pool.map(partial(_diagnose, timeout_seconds=timeout_seconds, cancel=cancel), adapters))
        finally:
            cancel.set()  # Or Ctrl-C would wait for every probe under way.


def how_to_sign_in(adapter: Adapter) -> str:
    """Its commands work in the user's shell, which does not look where harness installs."""
    advice = f"To sign in, {adapter.login_hint}." if adapter.login_hint else f"Sign in to {adapter.executable}."
    executable, path_addition = locate(adapter.executable, os.environ)
    if not path_addition:
        return advice
    start = f"PATH={shlex.quote(os.path.dirname(executable))}:$PATH {adapter.executable}"
    return re.sub(rf"(?<=`){re.escape(adapter.executable)}(?=[ `])", lambda _: start, advice)


def _diagnose(adapter: Adapter, *, timeout_seconds: float, cancel: threading.Event) -> Diagnosis:
    executable, path_addition = locate(adapter.executable, os.environ)
    if not os.path.isabs(executable):
        return _not_installed(adapter)

    def ask(arguments: Sequence[str]) -> SubprocOutcome:
        # In an empty folder, a CLI neither loads a project's hooks nor leaves its own files there.
        with temporary_workdir() as folder:
            argv = [executable, *arguments]
            return run_subprocess(
                argv, cwd=folder, extra_env=path_addition, timeout_seconds=timeout_seconds, cancel=cancel
            )

    found = Diagnosis(harness=adapter.name, verified_version=adapter.version, installed=True, path=Path(executable))
    answer = ask(adapter.version_args)
    if answer.interruption:
        return replace(found, problem=f"It could not be asked: {answer.interruption}", fix="Try again.")
    found = replace(found, version=version_in(answer))
    if adapter.package and _is_node_script(executable):
        if needed := unmet_node_requirement(adapter.package):
            return replace(found, node_ok=False, problem=f"It needs {needed}.", fix="Put a suitable Node on PATH.")
        found = replace(found, node_ok=True)
    if answer.exit_code != 0:
        asked = " ".join([adapter.executable, *adapter.version_args])
        return replace(found, problem=f"`{asked}` {_what_went_wrong(answer)}", fix=f"Repair or reinstall {executable}.")
    if adapter.login_check is None or (login := ask(adapter.login_check)).termination != "exited":
        return found
    if login.exit_code != 0:
        return replace(found, signed_in=False, problem="It is not signed in.", fix=how_to_sign_in(adapter))
    return replace(found, signed_in=True)


def _not_installed(adapter: Adapter) -> Diagnosis:
    node_ok, fix = None, adapter.how_to_install()
    if adapter.package and adapter.package.registry == "npm":
        needed = unmet_node_requirement(adapter.package)
        node_ok = needed is None
        fix = f"{fix} That needs {needed}." if needed else fix
    problem = "It is not installed."
    return Diagnosis(harness=adapter.name, verified_version=adapter.version, node_ok=node_ok, problem=problem, fix=fix)


def _is_node_script(executable: str) -> bool:
    """Many CLIs on npm are native programs, or also come as one, and those run with any Node or none."""
    try:
        with open(executable, "rb") as file:
            return re.match(rb"#!.*\benv .*\bnode\b", file.readline(256)) is not None
    except OSError:
        return False


def _what_went_wrong(answer: SubprocOutcome) -> str:
    if answer.timed_out:
        return "did not answer in time."
    last_line = (answer.launch_error or answer.stderr.strip() or answer.stdout.strip()).rpartition("\n")[2]
    return f"fails: {last_line[:200] or answer.signal or f'exit code {answer.exit_code}'}"
