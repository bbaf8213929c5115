"""Prices and budgets."""

import pytest

from harness import HarnessError, Price, Spend, run
from harness.budget.pricing import make_bill
from harness.parsers._meter import Charge, Meter
from tests.support.agents import FINISH, MODEL, START, message, result, say

# gpt-5.4 lists at $2.50 in, $0.25 cached and $15 out per million tokens, and dearer for a call over 272,000.
TIERED = "gpt-5.4"


def bill_of(*calls, model=TIERED, totals=None, prices=None):
    meter = Meter()
    for call in calls:
        meter.add_call(Charge(None, call), None)
    if totals is not None:
        meter.set_totals(totals)
    return make_bill(meter.charges(), model, prices)


def call(number, tokens_in, model=MODEL):
    return say(message("Working.", id=f"call-{number}", tokens_in=tokens_in, tokens_out=10, model=model))


@pytest.mark.parametrize("model", [TIERED, f"openai/{TIERED}", f"openai-codex/{TIERED}", f"custom:{TIERED}"])
def test_estimate_is_labelled_and_has_the_cache_discount(model):
    bill = bill_of(Spend(100_000, 1000, cache_read=80_000), model=model)

    assert (bill.total.cost_usd, bill.source) == (pytest.approx(0.05 + 0.02 + 0.015), "estimated")


def test_long_context_tier_applies_to_a_call_and_not_to_a_sum():
    small_calls = [Spend(100_000, 0)] * 3

    assert bill_of(*small_calls).total.cost_usd == pytest.approx(0.75)
    assert bill_of(totals={None: Spend(300_000, 0)}).total.cost_usd == pytest.approx(0.75)
    assert bill_of(Spend(300_000, 0)).total.cost_usd == pytest.approx(1.5)
    assert bill_of(Spend(300_000, 0), totals={None: Spend(400_000, 0)}).total.cost_usd == pytest.approx(1.75)


def test_many_calls_are_priced_exactly_in_bounded_memory():
    meter = Meter()
    for number in range(20_000):
        meter.add_call(Charge(TIERED, Spend(272_000 + number % 2, 1)), str(number))
    one_of_each = bill_of(Spend(272_000, 1), Spend(272_001, 1)).total.cost_usd

    assert len(meter.charges()) < 300
    assert make_bill(meter.charges(), None, None).total.cost_usd == pytest.approx(10_000 * one_of_each)


def test_repeated_report_of_a_call_replaces_it():
    meter = Meter()
    meter.add_call(Charge(TIERED, Spend(100, 1)), "a")

    assert meter.add_call(Charge(TIERED, Spend(100, 40)), "a") == Spend(0, 39)
    assert meter.total() == Spend(100, 40)


def test_a_write_to_the_one_hour_cache_costs_more_and_trips_the_budget(stub):
    writing = message("Working.")
    lifetimes = {"ephemeral_1h_input_tokens": 100_000}
    writing["message"]["usage"] |= {"cache_creation_input_tokens": 100_000, "cache_creation": lifetimes}

    outcome = run(stub.spec(START, say(writing), "exec sleep 60", max_cost_usd=0.5))

    assert (outcome.failure.kind, outcome.cost_usd) == ("budget", pytest.approx(0.6))


@pytest.mark.parametrize(("tier", "cost"), [(None, 0.25), ("priority", 0.5), ("flex", 0.125), ("unheard-of", None)])
def test_a_tier_has_its_own_price_or_none(tier, cost):
    assert make_bill([Charge(TIERED, Spend(100_000, 0), tier=tier)], None, None).total.cost_usd == pytest.approx(cost)


@pytest.mark.parametrize(
    ("harness", "closing"),
    [
        ("claude-code", result(modelUsage=None, usage={"input_tokens": 100, "output_tokens": 20})),
        ("gemini", {"type": "result", "status": "success", "stats": {"input_tokens": 100, "output_tokens": 20}}),
    ],
)
def test_totals_with_no_split_by_model_are_reported(stub, harness, closing):
    outcome = run(stub.spec(say(closing), harness=harness))

    assert (outcome.failure, outcome.tokens_in, outcome.tokens_out) == (None, 100, 20)


def test_one_unpriced_model_makes_the_total_unknown():
    bill = bill_of(totals={TIERED: Spend(1000, 0), "in-house": Spend(1000, 0)})

    assert (bill.total, bill.source) == (Spend(2000, 0), None)
    assert [spend.cost_usd for spend in bill.by_model.values()] == [0.0025, None]


def test_own_prices_outrank_the_list_and_the_report(stub):
    assert bill_of(Spend(3000, 1000, 1000, 1000), prices={TIERED: Price(1, 10, cache_read=0)}).total.cost_usd == 0.012

    outcome = run(stub.spec(START, FINISH, prices={f"anthropic/{MODEL}": Price(1000, 0)}))
    assert (outcome.cost_usd, outcome.cost_source) == (0.1, "estimated")


@pytest.mark.parametrize("budget", [{"max_tokens": 1500}, {"max_cost_usd": 0.005}])
def test_budget_ends_the_run_and_keeps_the_usage(budget, stub, census):
    outcome = run(stub.spec(census.sign_in, START, call(1, 1000), call(2, 1000), "exec sleep 60", **budget))

    assert (outcome.failure.kind, outcome.termination) == ("budget", "over-limit")
    assert (outcome.tokens_in, outcome.usage.partial, outcome.cost_source) == (2000, True, "estimated")
    assert not census.survivors()


def test_run_within_its_budget_is_left_alone(stub):
    assert run(stub.spec(START, FINISH, max_tokens=120, max_cost_usd=0.25)).ok


def test_last_call_over_the_budget_fails_the_run_but_keeps_the_answer(stub):
    outcome = run(stub.spec(START, say(result(cost=2)), max_cost_usd=1))

    assert (outcome.failure.kind, outcome.text) == ("budget", "Done.")


def test_unpriced_model_never_runs_uncapped(stub):
    outcome = run(stub.spec(START, call(1, 5, model="in-house"), "exec sleep 60", max_cost_usd=100))

    assert outcome.failure.kind == "budget" and "in-house" in outcome.failure.message
    with pytest.raises(HarnessError, match="no price is known for in-house"):
        run(stub.spec(harness="codex", model="in-house", max_cost_usd=100))


def test_call_that_broke_off_is_charged_for_its_input_and_does_not_trip_a_budget(stub):
    def opening(message_id):
        body = {"id": message_id, "model": MODEL, "usage": {"input_tokens": 100, "output_tokens": 1}}
        return say({"type": "stream_event", "event": {"type": "message_start", "message": body}})

    closing = say({"type": "stream_event", "event": {"type": "message_delta", "usage": {"output_tokens": 20}}})

    ended = run(stub.spec(START, opening("dropped"), opening("retried"), closing, FINISH, max_cost_usd=5))

    assert (ended.failure, ended.tokens_in, ended.tokens_out, ended.usage.partial) == (None, 200, 20, True)
    assert ended.cost_usd == pytest.approx((200 * 3 + 20 * 15) / 1e6)


def test_budget_that_saw_no_usage_is_not_passed_off_as_kept(stub):
    ended = run(stub.spec(START, say(result(modelUsage={})), max_tokens=1))

    assert ended.warnings == ["it reported no usage, so its budget could not be checked"]
