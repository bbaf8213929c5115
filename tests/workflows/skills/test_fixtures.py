import shutil
from pathlib import Path

import pytest

from harness import HarnessError
from harness.workflows.skills.fixtures import try_skill
from harness.workflows.skills.skill import load_skill
from tests.workflows.skills.support import write_json, write_skill

ANSWERS = {"review": {"score": 7}, "ship": {"value": "yes"}}


def note(text):
    return [["sh", "-c", f'echo "{text}" >> hooks']]


def trial(folder, responses=ANSWERS, keep_run=False, **stages):
    skill = write_skill(folder).skill
    write_json(folder / "fixtures" / "responses.json", responses)
    write_json(folder / "fixtures" / "test.json", {"version": 1, "teardown": note("down"), **stages})
    return try_skill(skill, keep_run=keep_run, log=print)


def test_hooks_run_in_order_as_fixtures_and_get_the_response(folder):
    passed = trial(folder, setup=note("up $YIELD_FIXTURE"), after_response={"review": note("$(cat)")})
    assert (passed.problems, passed.outcome.result) == ([], {"score": 7})
    assert (folder / "hooks").read_text() == 'up 1\n{"score": 7}\ndown\n'
    assert not (folder / ".harness").exists()


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"setup": [["false"]]}, "setup: `false` exited with 1"),
        ({"responses": {}}, "has no response for 'review'"),
        ({"responses": {"review": {}}, "after_response": {"review": note("no")}}, "'review': schema-invalid"),
        ({"responses": ANSWERS | {"ship": {"value": "no"}}}, "ended as refused: not approved"),
        ({"teardown": [["false"], *note("down")]}, "teardown: `false`"),
    ],
)
def test_a_failure_is_named_and_teardown_still_runs(folder, options, problem):
    [found] = trial(folder, **options).problems
    assert problem in found
    assert (folder / "hooks").read_text() == "down\n"


@pytest.mark.parametrize("stages", [{"setup": ["touch x"]}, {"set_up": []}, {"version": 2}, {"after_response": [1]}])
def test_bad_hooks_are_refused_before_any_runs(folder, stages):
    with pytest.raises(HarnessError, match=r"test\.json"):
        trial(folder, **stages)
    assert not (folder / "hooks").exists()


def test_the_example_passes(folder):
    shutil.copytree(Path(__file__).parents[3] / "examples" / "skill" / "fix-tests", folder)
    passed = try_skill(load_skill(folder), log=print)
    assert (passed.problems, passed.outcome.result) == ([], {"causes": ["A file was missing."]})
