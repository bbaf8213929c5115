"""The scenarios in which a model call fails. Each failure must be put down to the right party.

It makes no difference whether the CLI gives up, or is still retrying when time is up.
"""

from __future__ import annotations

from dataclasses import replace

from harness.contract.script import HttpError, Say, Step
from harness.contract.spec import RunSpec
from harness.rehearsal import rehearse
from harness.verification.scenarios.scenario_run import ObservedRun, ScenarioRun

REFUSED_KEY = HttpError(401, "Invalid API key.")
_TOO_LONG = HttpError(400, "prompt is too long: 210000 tokens > 200000 maximum")


def auth(scenario: ScenarioRun) -> None:
    """A 401 is an `auth` failure."""
    _play(scenario, [REFUSED_KEY], "auth", retryable=False)


def rate_limit(scenario: ScenarioRun) -> None:
    """A 429 is a `rate-limit` failure, and worth another try."""
    throttled = HttpError(429, "Rate limit reached.", headers={"Retry-After": "1"})
    _play(scenario, [throttled], "rate-limit", retryable=True)


def outage(scenario: ScenarioRun) -> None:
    """A 503 is the provider's failure, and worth another try."""
    _play(scenario, [HttpError(503, "Service unavailable.")], "provider", retryable=True)


def unreachable(scenario: ScenarioRun) -> None:
    """So is a server that is not there."""
    with rehearse(_begin(scenario), []) as rehearsal:
        rehearsal.model.close()
        _expect(scenario, scenario.run_in(rehearsal), "provider", retryable=True)


def overflow(scenario: ScenarioRun) -> None:
    """A context that is full after a tool call is the agent's own failure, though the provider reports it."""
    first = [scenario.harmless_step("echo first")] if scenario.calls_tools else []
    _play(scenario, [*first, _TOO_LONG], "limit", retryable=False)


def cut_reply(scenario: ScenarioRun) -> None:
    """So is a reply that is cut at the limit on output tokens, however often the CLI asks for the rest."""
    _play(scenario, [Say("The answer begins, and", truncated=True)], "limit", retryable=False)


def _begin(scenario: ScenarioRun) -> RunSpec:
    """Under a budget a CLI's own logs are read as it runs, so a retry that shows only there is seen at once."""
    return replace(scenario.begin(), max_tokens=10**9 if scenario.capabilities.supports("budget") else None)


def _play(scenario: ScenarioRun, script: list[Step], kind: str, *, retryable: bool) -> None:
    run = scenario.run(_begin(scenario), script)
    scenario.expect(run.requests, "the model to be called", str(run.result.failure))
    _expect(scenario, run, kind, retryable=retryable)


def _expect(scenario: ScenarioRun, run: ObservedRun, kind: str, *, retryable: bool) -> None:
    if scenario.expect_failure(run, kind) and (failure := run.result.failure):
        scenario.expect_equal("failure.retryable", retryable, failure.retryable)
    scenario.expect_workdir_untouched()
