"""A run prices its usage once, and whatever it is part of adds that up."""

from dataclasses import replace

import pytest

from harness import Agent, Spend, run, run_batch, run_workflow
from harness.budget.budget import Budget
from tests.batch.support import contender, plan_of
from tests.support.agents import START, message, result, say
from tests.workflows.skills.support import skill_command, write_skill

# Past 272,000 tokens, gpt-5.4 costs $5 a million instead of $2.50. So each call costs $1.50.
CALL = say(message("Working.", id="NUMBER", tokens_in=300_000, model="gpt-5.4")).replace("NUMBER", "'$call'")
# Twenty calls come to exactly $30. The next one passes it, and the agent would then go on at its leisure.
SPENDER = f"for call in $(seq 20); do {CALL}; done; sleep 0.3; for call in $(seq 21 60); do {CALL}; sleep 10; done"


def six_calls_a_step():
    """Three steps come to $27, and the fourth passes $30 with its third call."""
    counted = 'for call in $(seq 6); do echo >> calls; CALL; [ "$(wc -l < calls)" -le 20 ] || sleep 10; done'
    return START, counted.replace("CALL", CALL), say(result(modelUsage={}))


def test_a_run_stops_at_the_call_that_passes_the_cap(stub):
    ran = run(stub.spec(START, SPENDER, max_cost_usd=30))
    assert (ran.failure.kind, ran.cost_usd) == ("budget", 31.5)


def test_a_batch_stops_at_the_same_call(stub, tmp_path):
    status = run_batch(plan_of(contender(stub, START, SPENDER), tasks=2), tmp_path / "out", max_cost_usd=30)
    assert (status.state, status.done, status.spent_usd, status.overshoot_usd) == ("capped", 0, 31.5, 1.5)


def test_a_workflow_stops_at_the_same_call(stub):
    async def main(ctx):
        for number in range(4):
            await ctx.agent("main", f"Step {number}.")

    ran = run_workflow(main, replace(stub.spec(*six_calls_a_step(), max_cost_usd=30), agent=Agent("Work.")))
    assert (ran.failure.kind, len(ran.steps), ran.cost_usd) == ("budget", 4, 31.5)


def test_a_skill_stops_at_the_same_call(stub, workdir, tmp_path):
    write_skill(tmp_path / "skill", 'for number in range(4): ctx.agent_task(f"t{number}", "Go.")')
    flags = ["-h", "claude-code", "-d", workdir, "--executable", stub.executable(*six_calls_a_step())]
    done = skill_command("run", tmp_path / "skill", *flags, "--max-cost-usd", 30, "--json").json
    assert (done["failure"]["kind"], done["spend"]["cost_usd"]) == ("budget", 31.5)


def test_an_update_replaces_a_total_and_an_unknown_cost_keeps_the_last():
    root = Budget(max_cost_usd=3)
    first, second = root.child(), root.child().child()
    first.update(Spend(10, 1, cost_usd=2.5))
    second.update(Spend(5, 0, cost_usd=1))
    assert first.exceeded().kind == second.exceeded().kind == "budget"

    first.update(Spend(10, 1, cost_usd=2))
    second.update(Spend(7, 0))
    assert (root.cost_usd, root.tokens, second.exceeded()) == (3, 18, None)
    assert root.exhausted() is not None


@pytest.mark.parametrize(("is_soft", "kind"), [(False, "budget"), (True, None)])
def test_only_a_soft_cap_spares_an_agent_that_has_finished(is_soft, kind):
    (agent := Budget(max_tokens=1, owner="batch", is_soft=is_soft).child()).update(Spend(2, 0))
    assert getattr(agent.exceeded(is_finished=True), "kind", None) == kind
