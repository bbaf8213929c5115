"""Finding, before anything is spent, whatever would refuse an attempt or let it escape the cap."""

from __future__ import annotations

import functools
import os
import re
import resource
import subprocess
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from harness.adapters._registry import get_capabilities
from harness.batch.attempt import SHELL
from harness.batch.plan import BatchPlan, Task
from harness.budget.pricing import has_price
from harness.contract.checks import invalid, naming
from harness.contract.script import Step
from harness.contract.spec import RunSpec
from harness.process.environment import find_executable, search_path
from harness.process.launch import check_folder
from harness.scope.launching import make_launch
from harness.scope.planning import make_plan, requested_model, resolve_spec

_FILES_FOR_A_JOB = 16
_FILES_TO_SPARE = 32
# What a spreadsheet or a word processor makes of a typed space, quotation mark or pair of hyphens.
_AUTOCORRECTED = re.compile("[\u00a0\u2013\u2014\u2018\u2019\u201c\u201d\u201e]")
# Quoted text, an escaped character, a comment, and all from a here-document on.
_NOT_SYNTAX = re.compile(r"""'[^']*'|"(?:\\.|[^"\\])*"|\\.|(?<!\S)#[^\n]*|<<.*""", re.DOTALL)


def check_plan(plan: BatchPlan, out: Path, *, is_capped: bool, script: Sequence[Step] | None, is_local: bool) -> None:
    for task in plan.tasks:
        with naming(f"{plan.tasks_source}: task {task.id!r}"):
            _check_task(task, plan.workdir_of(task), out)
    for contender in plan.contenders:
        with naming(f"{plan.source}: run {contender.name!r}"):
            spec = replace(contender.spec, prompt="Any prompt.")
            make_plan(spec)
            spec = spec if script is None else _staged(spec, script)
            if is_capped or spec.max_cost_usd is not None:
                _check_priced(resolve_spec(spec))
            for task in plan.tasks:
                with naming(f"task {task.id!r}"):
                    make_plan(replace(spec, prompt=task.prompt))
            if is_local:
                _check_installed(spec)
    if is_local and not find_executable("git", search_path(os.environ)):
        invalid("git", "is not on PATH, and a batch needs it to make each attempt's diff")


def check_open_files(jobs: int) -> None:
    """To run out of them later would lose attempts that have been paid for."""
    limit, needed = resource.getrlimit(resource.RLIMIT_NOFILE)[0], jobs * _FILES_FOR_A_JOB + _FILES_TO_SPARE
    if limit != resource.RLIM_INFINITY and limit < needed:
        invalid("jobs", f"{jobs} at once need more than {limit} open files. Run `ulimit -n {needed}`, or use fewer.")


def _check_task(task: Task, workdir: Path | None, out: Path) -> None:
    if workdir is not None:
        check_folder("workdir", workdir)
        if workdir == out:
            invalid("workdir", "is also the batch's own folder, and the original must stay untouched")
    for name, command in (("setup", task.setup), ("check", task.check)):
        if command and (found := _AUTOCORRECTED.search(_NOT_SYNTAX.sub("", command))):
            invalid(name, f"has {found[0]!r}, which looks autocorrected. Retype it, or quote it if it is meant.")
        if command and (problem := _syntax_error(command)):
            invalid(name, f"is not a shell command: {problem}")


@functools.lru_cache(maxsize=256)
def _syntax_error(command: str) -> str:
    return subprocess.run([SHELL, "-n"], input=command, capture_output=True, text=True, errors="replace").stderr.strip()


def _staged(spec: RunSpec, script: Sequence[Step]) -> RunSpec:
    from harness.rehearsal import rehearse

    with rehearse(spec, script) as rehearsal:
        return rehearsal.spec


def _check_priced(spec: RunSpec) -> None:
    capabilities, model = get_capabilities(spec.harness), requested_model(spec)
    if capabilities.features["cost"] == "native":
        return
    if not capabilities.supports("tokens") and not capabilities.supports("cost"):
        invalid("max_cost_usd", f"cannot be held, because {spec.harness} does not say what it spends")
    if model is not None and not has_price(model, spec.prices):
        invalid("max_cost_usd", f"cannot be held, because no price is known for {model}. Give one in `prices`.")


def _check_installed(spec: RunSpec) -> None:
    launch = make_launch(make_plan(spec))
    if not (os.path.isabs(executable := launch.argv[0]) and os.access(executable, os.X_OK)):
        invalid("executable", f"{executable} was not found, or cannot be executed. {launch.if_missing}".strip())
