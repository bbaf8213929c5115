import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from harness import HarnessError
from harness.workflows.engine.agent_tasks import total_spend
from harness.workflows.engine.history import RunEnd
from harness.workflows.skills import supervisor
from harness.workflows.skills.runs import Runs
from harness.workflows.skills.skill import load_skill
from harness.workflows.skills.wire import Response
from tests.workflows.skills.support import REVIEW, write_skill


def start(runs, input=None):
    with runs.start(input) as run:
        return run.history.run_id, run.advance()


def respond(runs, response, **options):
    with runs.open(response.run_id) as run:
        run.respond(response, **options)
        return run.advance()


def review(run_id):
    return Response(run_id, 2, "review", "completed", {"score": 7})


def test_a_run_goes_from_response_to_response_and_each_command_runs_once(folder):
    run_id, task = start(runs := write_skill(folder))
    assert (task.id, task.payload["context"]) == ("review", {"check": "clean\n"})
    assert respond(runs, review(run_id)).question.options == {"yes": "Ship it", "no": ""}
    outcome = respond(runs, Response(run_id, 3, "ship", "completed", {"value": "yes"}))
    assert outcome == runs.replay(runs.read(run_id)) == RunEnd("completed", {"score": 7})
    assert (folder / "count").read_text() == "x\n"
    assert [(each.claim, each.passed) for each in runs.read(run_id).requirements] == [("the check passes", True)]


def test_responses_are_rejected_by_name_and_change_nothing(folder):
    run_id, _ = start(runs := write_skill(folder))

    def rejection(response):
        before = runs.path(run_id).read_bytes()
        with runs.open(run_id) as run, pytest.raises(HarnessError) as caught:
            run.respond(response)
        assert runs.path(run_id).read_bytes() == before
        return caught.value.code

    good, ship = review(run_id), Response(run_id, 3, "ship", "completed", {"value": "no"})
    assert rejection(replace(good, run_id="another")) == "wrong-run"
    assert rejection(ship) == "stale-response"
    assert rejection(replace(good, request_id="ship")) == "wrong-request"
    assert {rejection(replace(good, result=result)) for result in (None, {}, {"score": "7"})} == {"schema-invalid"}
    respond(runs, good)
    assert {rejection(good), rejection(replace(good, result={"score": 1}))} == {"duplicate-response"}
    assert {rejection(replace(ship, result=result)) for result in ("yes", {"value": "maybe"})} == {"schema-invalid"}
    assert respond(runs, ship) == RunEnd("refused", reason="not approved")
    assert rejection(replace(ship, sequence=4)) == "run-closed"


def test_a_failed_response_blocks_the_run_instead_of_reaching_the_program(folder):
    run_id, _ = start(runs := write_skill(folder))
    outcome = respond(runs, replace(review(run_id), status="failed", result="no access"))
    assert outcome == RunEnd("blocked", reason="'review' failed: \"no access\"")


def test_changed_source_must_be_accepted_and_must_still_match(folder):
    run_id, _ = start(runs := write_skill(folder))
    before = runs.path(run_id).read_bytes()
    for changed in (REVIEW.replace("clean", "dirty"), REVIEW.replace("Score it", "Rate it"), "return 1"):
        write_skill(folder, changed)
        with pytest.raises(HarnessError, match=r"^diverged: at operation"):
            respond(runs, review(run_id), accept_new_digest=True)
    write_skill(folder, REVIEW.replace("Ship?", "Release?"))
    with pytest.raises(HarnessError, match=r"^digest-mismatch"):
        respond(runs, review(run_id))
    assert runs.path(run_id).read_bytes() == before
    assert respond(runs, review(run_id), accept_new_digest=True).question.text == "Release?"


def test_an_unanswered_request_follows_accepted_source(folder):
    run_id, _ = start(runs := write_skill(folder))
    write_skill(folder, REVIEW.replace("Score it", "Rate it"))
    with runs.open(run_id) as run:
        run.prepare_to_resume(accept_new_digest=True)
        assert run.advance().payload["instruction"] == "Rate it."


def test_a_program_outside_the_folder_is_source_too(folder):
    skill = write_skill(folder, run=["python", "../shared.py"]).skill
    digests = set()
    for text in ("1", "2"):
        (folder.parent / "shared.py").write_text(text)
        digests.add(skill.digest())
    assert len(digests) == 2


def test_a_program_that_reads_the_world_diverges(folder):
    body = 'import os\nctx.run_command("a", "touch made; : %s" % os.path.exists("made"))'
    with pytest.raises(HarnessError, match=r"^diverged: at operation 1, the journal holds 'a'"):
        start(write_skill(folder, body))


def test_a_failed_requirement_cannot_be_caught(folder):
    body = 'try:\n    ctx.require(False, "it builds")\nexcept BaseException:\n    return "fine"'
    assert start(write_skill(folder, body))[1] == RunEnd("blocked", reason="a requirement failed: it builds")


def test_input_reaches_every_execution_and_prints_go_to_stderr(folder):
    write_skill(folder, 'print("hello")\nctx.run_command("a", "true")\nreturn ctx.input')
    said = []
    _, outcome = start(Runs(load_skill(folder), log=said.append), {"name": "é\0"})
    assert (outcome.result, set(said)) == ({"name": "é\0"}, {"hello\n"})


def test_a_command_is_capped_timed_and_owned(folder, census):
    command = f"head -c 3000000 /dev/zero | tr '\\0' x; setsid {census.sleeper} & {census.shell_wait_for(1)}"
    body = f"""
        loud, slow = ctx.run_command("loud", {command!r}), ctx.run_command("slow", "sleep 60", 0.05)
        return [len(loud.stdout), loud.truncated, slow.timed_out, slow.exit_code]
    """
    assert start(write_skill(folder, body))[1].result == [1 << 20, True, True, -1]
    assert (len(census.pids()), census.survivors()) == (1, [])


def test_a_program_that_never_ends_is_stopped(folder, monkeypatch):
    monkeypatch.setattr(supervisor, "MAX_OPERATIONS", 2)
    with pytest.raises(HarnessError, match="more than the limit of 2 operations"):
        start(write_skill(folder, 'while True: ctx.run_command("again", "true")'))


def test_a_program_that_crashes_says_why_and_leaves_no_run(folder):
    with pytest.raises(HarnessError, match=r"(?s)^program-failed.*exited with 1.*ZeroDivisionError"):
        start(runs := write_skill(folder, "1 / 0"))
    assert runs.survey() == ([], [])


@pytest.mark.parametrize(
    ("manifest", "problem"),
    [
        ({"version": 2}, "format version 2"),
        ({"run": "python main.py"}, "run: must be a list"),
        ({"version": "1"}, "expected a whole number"),
    ],
)
def test_a_bad_manifest_is_refused(folder, manifest, problem):
    with pytest.raises(HarnessError, match=problem):
        write_skill(folder, **manifest)


def test_a_journal_of_format_1_can_be_resumed_even_with_a_torn_last_line(folder):
    runs, sample = write_skill(folder), Path(__file__).with_name("journal-v1.jsonl")
    run_id = json.loads(sample.read_text().partition("\n")[0])["run_id"]
    (journals := folder / ".harness" / "runs").mkdir(parents=True)
    shutil.copy(sample, journal := journals / f"{run_id}.jsonl")
    history = runs.read(run_id)
    assert history.outcome == runs.replay(history) == RunEnd("completed", {"score": 7})
    assert (history.about, total_spend(history).cost_usd) == ({"input": {"branch": "main"}}, 0.5)
    journal.write_bytes(sample.read_bytes()[:-20])
    with runs.open(run_id) as run:
        run.prepare_to_resume(accept_new_digest=True)
        assert run.advance() == history.outcome
    assert not (folder / "count").exists()


def test_the_sdk_imports_little_beyond_json():
    source = "import json, sys; old = {*sys.modules}; from harness import define_skill; print(*{*sys.modules} - old)"
    loaded = subprocess.check_output([sys.executable, "-c", source], text=True, timeout=60).split()
    ours = {"harness", "harness.workflows", "harness.workflows.skills", "harness.workflows.skills.sdk"}
    assert (
        ours
        <= set(loaded)
        <= ours | {"__future__", "importlib", "warnings", "importlib._bootstrap", "importlib._bootstrap_external"}
    )
