"""Yield's own package, other languages' toolchains, and real CLIs."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from harness import RunSpec, run
from harness.rehearsal import Say, Shell, allow_shell, rehearse
from harness.scope.spec_data import spec_to_data
from harness.workflows.skills.agents import VERIFIED
from tests.workflows.skills.support import REVIEW, SCORE, skill_command, write_json, write_skill

pytestmark = [pytest.mark.real, pytest.mark.timeout(300)]

HARNESS_OF_AGENT = {"gemini-cli": "gemini", "qwen-code": "qwen"}
MEND = f"""
    before = ctx.run_command("test", "cat mended")
    report = ctx.agent_task("mend", "Mend <it> — now.", {{"error": before.stderr}}, {SCORE})
    after = ctx.run_command("test", "cat mended")
    ctx.require(after.exit_code == 0, "it is mended", after)
    return [report, after.stdout]
"""


@pytest.fixture
def write_yield_skill(folder, monkeypatch):
    """With Yield's package in the active virtualenv, and not in harness's own."""
    programs = Path(os.environ["HARNESS_TEST_CACHE"], "virtualenvs", "yieldskill", "bin")
    monkeypatch.setenv("PATH", str(programs), prepend=os.pathsep)
    return lambda body: write_skill(folder, body, sdk="yieldskill", yield_version="0.6.0")


def test_what_yskill_registered_is_registered_again(folder, write_yield_skill):
    write_yield_skill(REVIEW)
    (folder / "requirements.txt").write_text("yieldskill==0.6.0\n")
    flags = [folder, "--agent", "codex", "--root", folder.parents[1]]
    subprocess.run(["yskill", "register", *flags], check=True, timeout=60)
    assert skill_command("register", *flags, cwd=folder.parents[1]).stdout == "update  .agents/skills/review/SKILL.md\n"
    assert skill_command("doctor", *flags).status == 0


def test_a_yield_skill_passes_its_test_and_then_runs_unattended(folder, write_yield_skill):
    write_yield_skill(MEND)
    write_json(folder / "fixtures" / "responses.json", {"mend": {"score": 1}})
    hooks = {"after_response": {"mend": [["touch", "mended"]]}, "teardown": [["rm", "mended"]]}
    write_json(folder / "fixtures" / "test.json", {"version": 1, **hooks})
    tested = skill_command("test", folder, "--json")
    assert (tested.status, tested.json["outcome"]["result"]) == (0, [{"score": 1}, ""])

    spec = allow_shell(RunSpec("codex", "Unused.", folder, timeout_seconds=90))
    with rehearse(spec, [Shell("echo by the agent > mended"), Say('{"score": 9}')]) as rehearsal:
        given = json.dumps(spec_to_data(rehearsal.spec) | {"env": rehearsal.spec.env})
        ran = skill_command("run", folder, "--harness", "codex", "--spec", "-", "--json", input=given)
    assert (ran.status, ran.json["result"]) == (0, [{"score": 9}, "by the agent\n"]), ran
    assert "Mend <it> — now." in rehearsal.model.requests[0].text
    assert ran.json["spend"]["tokens_in"] == rehearsal.model.total.tokens_in > 0


def test_a_rehearsal_answers_each_task_with_a_value_that_fits(folder):
    write_skill(folder, f'return ctx.agent_task("score", "Score it.", None, {SCORE})')

    ran = skill_command("run", folder, "--harness", "claude-code", "--rehearse", "--json")

    assert (ran.status, list(ran.json["result"])) == (0, ["score"]), ran


@pytest.mark.parametrize("changed", [REVIEW.replace("clean", "dirty"), "return 'shipped'"])
def test_a_changed_yield_skill_diverges(folder, write_yield_skill, changed):
    write_yield_skill(REVIEW)
    run_id = skill_command("run", folder).json["run_id"]
    write_yield_skill(changed)
    assert skill_command("resume", run_id, "--accept-new-digest", "--json", cwd=folder).refusal.startswith("diverged")


@pytest.mark.parametrize(("language", "program"), [("typescript", "main.ts"), ("go", "main.go")])
def test_a_new_skill_passes_and_notices_a_change(folder, monkeypatch, language, program):
    monkeypatch.setenv("GOCACHE", f"{os.environ['HARNESS_TEST_CACHE']}/go-build")
    assert skill_command("init", folder, "--language", language, "--description", "Describes.").status == 0
    summary = "<é> & \u2028"
    write_json(folder / "fixtures" / "responses.json", {"describe": {"summary": summary}, "approve": {"value": "yes"}})
    tested = skill_command("test", folder, "--keep-run", "--input", "-", "--json", input="[1.5]").json
    assert (tested["problems"], tested["outcome"]["result"]) == ([], {"summary": summary, "input": [1.5]})
    (folder / program).write_text((folder / program).read_text().replace('"ls"', '"ls -a"'))
    assert skill_command("replay", tested["run_id"], "--json", cwd=folder).refusal.startswith(
        "diverged: at operation 1"
    )


@pytest.mark.parametrize("agent", VERIFIED)
def test_a_verified_agent_offers_a_registered_skill_to_its_model(folder, agent):
    write_skill(folder := folder.with_name("tidy-changelog"))
    assert skill_command("register", folder, "--agent", agent).status == 0
    spec = RunSpec(HARNESS_OF_AGENT.get(agent, agent), "Hi.", folder.parents[1], trust_workdir=True, timeout_seconds=90)
    with rehearse(spec) as rehearsal:
        run(rehearsal.spec).raise_for_status()
    offer = re.compile(r"(?m)^- tidy-changelog:|<name>\s*tidy-changelog\s*</name>")  # Not just a listing of files.
    assert any(offer.search(request.text) for request in rehearsal.model.requests)
