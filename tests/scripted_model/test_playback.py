import time

import pytest

from harness.contract.errors import HarnessError
from harness.contract.script import CallTool, HttpError, Say, Shell, Stall
from harness.contract.usage import Spend
from harness.scripted_model import ScriptedModel
from tests.scripted_model.clients import CHAT

TOOLS = {"sh": {}}


def say_next(model, tools=TOOLS, **extra):
    return CHAT.ask(model, tools=tools, **extra).text


@pytest.mark.parametrize(
    ("script", "texts"),
    [
        ([Say("a"), Say("b")], ["a", "b", "b"]),
        ([CallTool("sh", text="a")], ["a", "Done.", "Done."]),
        ([Say("a"), Stall(0)], ["a", "Done.", "Done."]),
        ([Say("")], ["", "", ""]),
        ([], ["Done.", "Done.", "Done."]),
    ],
)
def test_what_follows_the_end(script, texts):
    with ScriptedModel(script) as model:
        assert [say_next(model) for _ in texts] == texts


def test_a_last_error_repeats_and_costs_nothing():
    with ScriptedModel([HttpError(401)]) as model:
        assert [CHAT.post(model)[0] for _ in range(3)] == [401, 401, 401]

    assert (len(model.requests), model.ledger, model.total) == (3, [], Spend(0, 0, 0, 0, 0))


def test_steps_added_after_the_end_are_played_next():
    with ScriptedModel([Say("a")]) as model:
        assert [say_next(model), say_next(model)] == ["a", "a"]
        model.extend([Say("b"), Say("c")])
        assert [say_next(model), say_next(model)] == ["b", "c"]


def test_a_stall_delays_the_next_step_of_the_same_request():
    with ScriptedModel([Stall(0.1), Stall(0.1), Say("late")]) as model:
        start = time.monotonic()
        assert say_next(model) == "late"
        assert time.monotonic() - start >= 0.2


def test_a_side_call_takes_no_step_but_is_in_the_ledger():
    with ScriptedModel([CallTool("sh", text="a")]) as model:
        assert [say_next(model, tools={}), say_next(model)] == ["Rehearsal", "a"]

    assert [entry.side_call for entry in model.ledger] == [True, False]


def test_requests_without_tools_are_main_ones_until_tools_are_seen():
    with ScriptedModel([Say("a"), Say("b"), Say("c")]) as model:
        assert [say_next(model, tools) for tools in ({}, TOOLS, {}, TOOLS)] == ["a", "b", "Rehearsal", "c"]


def test_a_side_call_is_refused_by_an_error_without_using_it_up():
    with ScriptedModel([HttpError(429), CallTool("sh")]) as model:
        assert [CHAT.post(model, tools=tools)[0] for tools in ({}, TOOLS, {})] == [429, 429, 200]


def test_the_rule_for_side_calls_can_be_replaced():
    with ScriptedModel([CallTool("sh", text="a")], is_side_call=lambda r: "a title" in r.text) as model:
        assert say_next(model, messages=[{"content": [{"text": 'Write "a title"'}]}]) == "Rehearsal"
        assert say_next(model, tools={}) == "a"


def test_no_count_occurs_twice_and_models_do_not_share_state():
    with ScriptedModel([]) as one, ScriptedModel([]) as other:
        for model in [one, other] * 20:
            say_next(model)

    assert one.ledger == other.ledger
    counts = set()
    for spend in (entry.spend for entry in one.ledger):
        fresh = spend.tokens_in - spend.cache_read - spend.cache_write
        counts |= {
            fresh,
            spend.cache_read,
            spend.cache_write,
            spend.reasoning,
            spend.tokens_out - spend.reasoning,
        }
    assert len(counts) == 5 * 20
    assert min(counts) > 0


@pytest.mark.parametrize(
    ("step", "problem"),
    [
        (Shell("ls"), "name it with CallTool"),
        (HttpError(200), "from 400 to 599"),
        (Stall(float("nan")), "0 or more"),
        (CallTool("sh", {"data": b"bytes"}), "JSON values"),
        ("hello", "a step is a Say"),
    ],
)
def test_a_step_that_cannot_be_played_is_refused(step, problem):
    with pytest.raises(HarnessError, match=f"step 2 .*{problem}") as refusal:
        ScriptedModel([Say("a"), step])
    assert refusal.value.code == "invalid-options"
