from harness import RunSpec, build_command, run
from tests.support.agents import result, say


def test_a_slash_command_is_sent_as_text():
    assert build_command(RunSpec("openclaude", "/clear", "/work")).args[-2:] == ["--", " /clear"]


def test_a_made_up_price_is_no_cost(stub):
    usage = {"my-own-model": {"inputTokens": 1000, "outputTokens": 100, "costUSD": 0.0075}}

    outcome = run(stub.spec(say(result(modelUsage=usage, total_cost_usd=0.0075)), harness="openclaude"))

    assert (outcome.tokens_in, outcome.cost_usd) == (1000, None)


def test_its_refusal_of_bypass_to_root_is_passed_on(stub):
    refusal = "Permission-bypass flags/modes cannot be used with root/sudo privileges"

    failure = run(stub.spec(f"echo '{refusal}' >&2; exit 1", harness="openclaude", permission_policy="bypass")).failure

    assert (failure.kind, failure.message) == ("permission", refusal)
