"""The scenario in which the model is behind an endpoint."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from harness.contract.endpoint import Endpoint
from harness.contract.script import Say, Shell
from harness.rehearsal import Rehearsal, rehearse
from harness.verification.scenarios.answers import ANSWER, WRITE, WRITTEN_FILE, begin_writing
from harness.verification.scenarios.scenario_run import ObservedRun, ScenarioRun

MODEL = "Acme/odd-coder3.1:8b"
"""No CLI knows it, and it has each mark that one might take for a provider or an effort."""
_HOME_FILE = "home.txt"
# CLIs unpack or compile themselves into these.
_CACHES = (".cache", ".bun", "Library")


def endpoint(scenario: ScenarioRun) -> None:
    """`write`, then a resumed run, on a server that speaks only Chat Completions. The user's HOME is left alone."""
    spec, step = begin_writing(scenario)
    if scenario.has_shell:
        step = Shell(f"{WRITE.command}; printenv HOME > {_HOME_FILE}")
    # Unpinned, the server sees the name as the CLI sent it.
    spec = replace(spec, model=MODEL, endpoint=Endpoint("http://127.0.0.1/v1", pin_model=False))
    with rehearse(spec, [step, Say(ANSWER)] if scenario.calls_tools else [step]) as rehearsal:
        users_files = users_files_in(rehearsal.home)
        run = scenario.run_in(rehearsal)
        if not _expect_metered(scenario, run):
            return
        scenario.expect_equal(WRITTEN_FILE, "rehearsed\n", scenario.workdir.read(WRITTEN_FILE))
        scenario.expect_input_sent(run)
        if scenario.calls_tools:
            scenario.expect_answer(run, ANSWER)
        if scenario.has_shell and scenario.adapter.model_apis:
            scenario.expect_equal("the tools' HOME", f"{rehearsal.home}\n", scenario.workdir.read(_HOME_FILE))
        if scenario.capabilities.supports("resume"):
            _resume(scenario, rehearsal, run)
        changed = sorted(str(path) for path, _ in users_files_in(rehearsal.home).items() ^ users_files.items())
        scenario.expect(not changed, "nothing to change in the user's HOME", changed)
    scenario.expect_workdir_untouched(but=[WRITTEN_FILE, _HOME_FILE])


def _resume(scenario: ScenarioRun, rehearsal: Rehearsal, first: ObservedRun) -> None:
    if scenario.expect(first.result.session_id, "a session_id", None):
        rehearsal.extend([Say("It still is.")])
        second = scenario.run_in(rehearsal, prompt="And now?", resume=first.result.session_id)
        if _expect_metered(scenario, second):
            scenario.expect_sent(second, "the first run's answer", ANSWER)


def _expect_metered(scenario: ScenarioRun, run: ObservedRun) -> bool:
    """An `ok` run that asked for `MODEL` by Chat Completions, with the ledger's tokens and no made-up cost."""
    result = run.result
    if not scenario.expect(result.ok, "the run to succeed", str(result.failure)):
        return False
    own = [request for request in run.requests if not scenario.adapter.is_side_call(request.tools, request.text)]
    scenario.expect_equal("the APIs spoken", {"openai-chat"}, {request.api for request in run.requests})
    scenario.expect_equal("the models asked for", {MODEL}, {request.model for request in own})
    if scenario.adapter.model_apis:  # Otherwise one says that the tools have a temporary HOME.
        scenario.expect_equal("the warnings", [], list(result.warnings))
    scenario.expect_equal("usage.source", "gateway", result.usage.source)
    scenario.expect_equal("the cost of a model that has no price", None, result.cost_usd)
    for name, reported, served in run.counts():
        if result.usage.partial:  # It exited during a call of its own, such as one for a title.
            scenario.expect((reported or 0) <= served, f"{name} to be at most {served}", reported)
        else:
            scenario.expect_equal(name, served, reported or 0)
    return True


def users_files_in(home: Path) -> dict[Path, bytes]:
    files = (path.relative_to(home) for path in home.rglob("*") if path.is_file())
    return {path: (home / path).read_bytes() for path in files if path.parts[0] not in _CACHES}
