"""The scenarios of `harness verify`, on every real CLI that can be rehearsed."""

import json
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import pytest

from harness import Failure, RunResult, Usage, get_adapter, list_adapters
from harness.contract.data import plain
from harness.verification.scenarios import SCENARIOS, why_not_applicable
from harness.verification.scenarios.scenario_run import TIMEOUT_SECONDS, run_with_events
from harness.verification.verify import check_scenario

pytestmark = [pytest.mark.real, pytest.mark.timeout(4 * TIMEOUT_SECONDS)]

# CI plays these scenarios on every CLI, and the others on three CLIs that start quickly.
ON_EVERY_CLI, QUICK_CLIS = ("write", "kill", "endpoint"), ("claude-code", "codex", "pi")
TOO_SLOW_FOR_CI = [("openhands", "write"), ("openhands", "kill")]


def is_in_ci(harness, scenario):
    return harness in QUICK_CLIS or (scenario in ON_EVERY_CLI and (harness, scenario) not in TOO_SLOW_FOR_CI)


CLAIMED = [
    pytest.param(adapter.name, name, marks=() if is_in_ci(adapter.name, name) else pytest.mark.exhaustive)
    for name in SCENARIOS
    for adapter in map(get_adapter, list_adapters())
    if adapter.rehearsal_model and not why_not_applicable(adapter, name)
]


def through_the_command_line(spec):
    given = {
        field.name: plain(value) for field in fields(spec) if (value := getattr(spec, field.name)) != field.default
    }
    argv = [Path(sys.executable).with_name("harness"), "run", "--json", "--spec", "-"]
    done = subprocess.run(argv, input=json.dumps(given), capture_output=True, text=True, timeout=2 * TIMEOUT_SECONDS)
    printed = json.loads(done.stdout)
    assert done.returncode == (0 if printed.pop("ok") else 1), printed
    failure = printed["failure"] and Failure(**printed["failure"])
    return RunResult(**printed | {"failure": failure, "usage": Usage(**printed["usage"])}), None


@pytest.mark.parametrize(("harness", "scenario"), CLAIMED)
def test_scenario(harness, scenario, monkeypatch):
    monkeypatch.setattr("harness.model_server.peers.is_from_this_user", lambda _: False)  # It must send the key.
    run_function = through_the_command_line if scenario == "write" else run_with_events

    check = check_scenario(get_adapter(harness), scenario, run_function)

    assert check.status == "passed", check.detail
