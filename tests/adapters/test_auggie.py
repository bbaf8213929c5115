import pytest

from harness import RunSpec, build_command, run
from tests.support.agents import say


def ending(**fields):
    return say({"type": "result", "subtype": "success", "is_error": False, "session_id": "abc-1", **fields})


def test_instructions_with_front_matter_of_their_own_still_apply():
    instructions = "---\ntype: manual\n---\nBe brief."

    (rules,) = build_command(RunSpec("auggie", "Go.", "/work", instructions=instructions)).files

    assert rules.content == f"---\ntype: always_apply\n---\n{instructions}"
    assert not rules.projected


@pytest.mark.parametrize(("unit", "resume", "cost"), [("usd", None, 2), ("credits", None, None), ("usd", "abc", None)])
def test_only_dollars_spent_by_this_run_are_a_cost(stub, unit, resume, cost):
    result = run(stub.spec(ending(billing={"usage_unit": unit, "total_cost": 2}), harness="auggie", resume=resume))

    assert (result.ok, result.cost_usd) == (True, cost)


@pytest.mark.parametrize(
    ("subtype", "complaint", "kind"),
    [
        ("empty_completion", "", "provider"),
        ("error_max_turns", "", "limit"),
        ("error_during_execution", "", "agent"),
        ("error_during_execution", "HTTP 429", "rate-limit"),
    ],
)
def test_a_failure_with_exit_0_is_never_judged_by_the_agents_text(stub, subtype, complaint, kind):
    output = ending(subtype=subtype, result="The page says Unauthorized.")

    assert run(stub.spec(output, f"echo '{complaint}' >&2", harness="auggie")).failure.kind == kind
