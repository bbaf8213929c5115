"""`harness skill`, as an agent or a person types it."""

import json
import os
from pathlib import Path

from harness import __version__
from tests.support.agents import START, result, say
from tests.support.cli import agent_flags, finish, harness_on_terminal, started
from tests.support.processes import wait_until
from tests.workflows.skills.support import skill_command, write_json, write_skill

SCORED = say(result("Scored.", structured_output={"score": 7}))


def test_from_init_to_prune(folder):
    root = folder.parents[1]
    assert skill_command("init", folder, "--description", "Describes a folder.").status == 0
    assert skill_command("doctor", folder, "--agent", "codex").status == 1
    assert skill_command("register-all", folder.parent, "--agent", "codex", "--dry-run").status == 0
    assert not (root / ".agents").exists()
    assert skill_command("register", folder, "--agent", "codex").status == 0
    assert skill_command("doctor", folder, "--agent", "codex").stdout == "✓ guide\n✓ program\n✓ pointers\n"
    tested = skill_command("test", folder, "--keep-run", "--json").json["run_id"]

    task = skill_command("run", folder, "--input", "-", input='\ufeff{"n": 1}').json
    run_id, here = task["run_id"], {"cwd": folder}
    assert (task["protocol"], task["sequence"], task["request"]["kind"]) == ("yield.v1", 2, "agent_task")
    assert "with its unit" in skill_command("prune", folder, "--older-than", "0", "--json").refusal
    assert skill_command("prune", folder, "--older-than", "1h30m", "--json").json["removed"] == []
    assert skill_command("prune", folder, "--older-than", "0s", "--json").json["removed"] == [tested]
    assert skill_command("respond", run_id, "--value", "x", "--json", **here).refusal.startswith("wrong-request")
    question = skill_command("respond", run_id, "--result-json", "-", input='{"summary": "\\u001b[2J"}', **here).json
    assert question["request"]["payload"]["question"] == "Is this right? \x1b[2J"
    answer = {
        "run_id": run_id,
        "sequence": 3,
        "request_id": "approve",
        "status": "completed",
        "result": {"value": "yes"},
    }
    done = skill_command("resume", run_id, "--response", write_json(root / "answer.json", answer), **here)
    assert done.stdout == f'run {run_id}: completed\nresult: {{"summary": "\\u001b[2J", "input": {{"n": 1}}}}\n'
    assert skill_command("replay", run_id, **here).stdout == done.stdout
    assert skill_command("inspect", run_id, **here).stdout.splitlines()[-1].split()[1] == "ended"
    assert [run["status"] for run in skill_command("inspect", "--json", **here).json["runs"]] == ["completed"]


def test_prune_spares_the_recent_and_the_last(folder):
    runs, ids = write_skill(folder, "return 1"), []
    for _ in range(3):
        with runs.start() as run:
            run.advance()
            ids.append(run.history.run_id)
    assert runs.prunable(older_than_seconds=3600, keep_last=0) == []
    assert runs.prunable(older_than_seconds=0, keep_last=1) == [ids[1], ids[0]]


def test_of_two_responses_at_once_one_is_taken(folder, census):
    hold = f"{census.sign_in}; for _ in $(seq 6000); do [ -e go ] && break; sleep 0.01; done"
    runs = write_skill(folder, f'ctx.ask_user("a", "?")\nctx.run_command("hold", {hold!r})\nctx.ask_user("b", "?")')
    run_id = skill_command("run", folder).json["run_id"]
    with started("skill", "respond", run_id, "--result-json", "-", cwd=folder) as slow:
        slow.stdin.write(b" " * (1 << 17))  # More than a pipe holds, so it has seen the question by now.
        slow.stdin.flush()
        with started("skill", "respond", run_id, "--value", "first", cwd=folder) as first:
            census.wait_for(1)
            assert skill_command("resume", run_id, "--json", cwd=folder).refusal.startswith("run-busy")
            (folder / "go").touch()
            assert finish(first).json["request"]["id"] == "b"
        assert "duplicate-response" in finish(slow, '{"value": "second"}').stderr
    assert [each.result for each in runs.read(run_id).operations.values()][::2] == [{"value": "first"}, None]


def test_a_command_in_flight_at_a_kill_is_not_run_again_unasked(folder, census):
    runs = write_skill(folder, f'return ctx.run_command("deploy", {census.sleeper!r}).exit_code')
    with started("skill", "run", folder):
        census.wait_for(1)
    wait_until(lambda: not census.survivors())
    [history], _ = runs.survey()
    resume = ["resume", history.run_id, "--skill", folder, "--json"]
    assert skill_command(*resume).refusal.startswith("interrupted-command")
    assert skill_command(*resume, "--interrupted", "fail").json["result"] == -1
    assert len(census.pids()) == 1


def test_unattended_a_failed_task_and_a_question_both_wait(folder, stub):
    write_skill(folder)
    failed = skill_command("run", folder, "--json", *agent_flags(stub, START, say(result("No JSON here."))))
    assert (failed.status, failed.json["status"], failed.json["failure"]["kind"]) == (1, "waiting", "invalid-output")
    run, flags = [failed.json["run_id"], "--skill", folder], agent_flags(stub, "cat > prompt", START, SCORED)
    assert (
        "used 0.25 of its max_cost_usd=0.2"
        in skill_command("resume", *run, "--json", "--max-cost-usd", "0.2", *flags).refusal
    )
    asked = skill_command("resume", *run, "--json", *flags)
    assert (asked.status, asked.json["envelope"]["request"]["id"], asked.json["spend"]["cost_usd"]) == (1, "ship", 0.5)
    assert 'Score it.\n\nIts context, as JSON:\n{"check": "clean\\n"}' in (folder.parents[1] / "prompt").read_text()
    on_terminal = harness_on_terminal("skill", "resume", *run, *flags, typed="maybe\nyes\n")
    assert on_terminal.status == 0
    assert "Choose from: yes, no." in on_terminal.stdout and 'result: {"score": 7}' in on_terminal.stdout


def test_bad_run_flags_are_refused_before_any_command(folder):
    write_skill(folder)
    assert "choose one with -h" in skill_command("run", folder, "--json", "--model", "x").refusal
    assert "claude-code" in skill_command("run", folder, "--json", "--harness", "claude").refusal
    assert not (folder / "count").exists()


def test_the_helper_asks_first_and_then_writes_a_skill_that_passes(folder):
    root, install = folder.parents[1], ["helper", "install", "--agent", "claude-code", "--language", "go"]
    unasked = skill_command(*install, cwd=root)
    assert (unasked.status, os.listdir(root)) == (2, [".git"])
    assert "skills/write-skill/main.py" in unasked.stderr
    assert harness_on_terminal("skill", *install, "--root", root, typed="yes\n").status == 0
    helper = root / "skills" / "write-skill"
    assert 'LANGUAGE = "go"' in (helper / "main.py").read_text()
    assert skill_command("doctor", helper, "--test", "--agent", "claude-code").stdout == "✓ guide\n✓ test\n✓ pointers\n"


def test_agents_lists_what_the_docs_call_verified():
    verified = [
        agent["name"] for agent in json.loads(skill_command("agents", "--json").stdout)["agents"] if agent["verified"]
    ]
    docs = (Path(__file__).parents[3] / "docs" / "skills.md").read_text()
    assert f"Verified: {', '.join(f'`{name}`' for name in verified)}." in docs


def test_version_names_the_protocol():
    assert skill_command("version").stdout == f"harness {__version__} yield.v1\n"
    assert skill_command("version", "--json").json == {"ok": True, "version": __version__, "protocol": "yield.v1"}
