"""What a job spent and why it failed, from the provider's own replies."""

import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import pytest

from harness import Agent, BlockingSession, Endpoint, HarnessError, Price, SessionSpec, run, run_workflow
from harness.contract.spec import AgentOptions
from harness.gateway.gateway import Gateway
from harness.gateway.remote import RemoteEndpoint
from harness.model_apis import Overrides
from harness.rehearsal import HttpError, Say, ScriptedModel
from harness.scope.modes import rule_for
from tests.gateway.support import END, LOOP, chat_reply, provider, shell, spec_at
from tests.model_apis.calls import chat_stream, chunk
from tests.scope.ways import MODE_OF_WAY, Ways
from tests.scripted_model.clients import connect, send
from tests.sessions import stubs
from tests.support.agents import FINISH, MODEL, START, message, say
from tests.support.processes import wait_until

ENDLESS = [shell("true")] * 50
ASK = {"model": "m", "max_tokens": 9, "messages": [{"role": "user", "content": "Hi."}]}
WITH_TOOLS = {"tools": [{"name": "sh", "input_schema": {}}]}


def gateway_to(server, **options):
    """A gateway with no run around it, for calls whose order and overlap the test decides."""
    upstream, options = RemoteEndpoint(Endpoint(server.url), None), AgentOptions(**options)
    return closing(
        Gateway(upstream, "openai-chat", Overrides(), options, model="m", is_side_call=lambda tools: not tools)
    )


def ask(gateway, **members):
    return send(gateway, "/v1/messages", ASK | members, {"x-api-key": gateway.token})[0]


@pytest.mark.parametrize("api", ["openai-chat", "anthropic"])
def test_usage_is_the_ledgers_whatever_the_cli_says(stub, api):
    events = []
    with ScriptedModel([shell("true"), Say("Done.")]) as model:
        result = run(spec_at(stub, model.url, LOOP, say(message("Hm.", tokens_in=7)), api=api, on_event=events.append))

    usage, total = result.usage, model.total
    assert (result.failure, usage.source, usage.calls, usage.partial) == (None, "gateway", 2, False)
    assert replace(usage.by_model[MODEL], cost_usd=None).tokens == total.tokens
    assert (result.tokens_in, usage.cache_read, result.cost_source) == (total.tokens_in, total.cache_read, "estimated")
    assert [event.spend.tokens for event in events if event.spend] == [entry.spend.tokens for entry in model.ledger]
    assert {(request.api, request.model) for request in model.requests} == {(api, MODEL)}


def test_a_model_that_answers_under_another_name_has_the_price_of_the_one_asked_for(stub):
    with provider() as server:
        result = run(spec_at(stub, server.url, model="local", prices={"local": Price(1, 100)}))
    assert (result.model, list(result.usage.by_model), result.cost_usd) == ("local", ["served"], 0.002)


def test_overrides_reach_every_call(stub):
    with provider() as server:
        run(spec_at(stub, server.url, endpoint={"pin_model": False, "max_output_tokens": 9, "temperature": 0}))
    [body] = [call.body for call in server.seen]
    assert (body["model"], body["temperature"]) == ("the-clis-own", 0)
    assert body.get("max_tokens", body.get("max_completion_tokens")) == 9


def test_a_setting_that_the_server_refuses_is_left_out_with_a_warning(stub):
    def picky(call):
        refusal = {"error": {"message": "Unrecognized request argument supplied: reasoning_effort"}}
        call.reply(*(refusal, 400) if "reasoning_effort" in call.body else (chat_reply(), 200))

    with provider(picky) as server:
        result = run(spec_at(stub, server.url, LOOP, LOOP, max_retry_seconds=0))

    assert ["reasoning_effort" in call.body for call in server.seen] == [True, False, False]
    assert (result.failure, result.usage.calls, result.stderr) == (None, 2, "") and "effort" in result.warnings[0]


def test_a_setting_that_an_error_only_quotes_stays_in_later_calls():
    def quoting(call):
        call.reply(
            *({"detail": f"Bad image in {call.body}"}, 422) if "system" in str(call.body) else (chat_reply(), 200)
        )

    with provider(quoting) as server, gateway_to(server) as gateway:
        assert (ask(gateway, system="Look."), ask(gateway)) == (422, 200)
    assert server.seen[-1].body["max_tokens"] == 9


@pytest.mark.parametrize("usage", [None, {"prompt_tokens": 0, "completion_tokens": 0}])
def test_a_reply_without_usage_is_partial_and_no_cap_pretends_to_hold(stub, usage):
    with provider(lambda call: call.reply(chat_reply(usage=usage))) as server:
        free, capped = run(spec_at(stub, server.url)), run(spec_at(stub, server.url, LOOP, LOOP, max_tokens=10**6))
    assert (free.ok, free.tokens_in, free.usage.partial, free.usage.calls) == (True, None, True, 1)
    assert (capped.failure.kind, "no usage" in capped.failure.message, len(server.seen)) == ("budget", True, 2)


@pytest.mark.parametrize("cap", [{"max_model_calls": 3}, {"max_tokens": 4000}, {"max_cost_usd": 0.011}])
def test_no_call_passes_a_cap_while_the_caller_is_stuck(stub, workdir, cap):
    def stuck(event):
        wait_until((workdir / "refused").exists)

    with ScriptedModel(ENDLESS) as model:
        result = run(spec_at(stub, model.url, f"{LOOP} || {LOOP} || touch refused", on_event=stuck, **cap))
    assert (len(model.requests), result.usage.calls, result.failure.kind) == (3, 3, "budget")
    assert next(iter(cap)) in result.failure.message


def test_of_many_calls_at_once_only_as_many_as_the_cap_go_out():
    with provider() as server, gateway_to(server, max_model_calls=3) as gateway, ThreadPoolExecutor(12) as pool:
        statuses = sorted(pool.map(lambda _: ask(gateway), range(12)))
    assert (statuses, len(server.seen)) == ([200] * 3 + [400] * 9, 3)


def test_replies_that_cannot_be_read_were_paid_for_and_count_as_calls(stub):
    with provider(lambda call: call.reply(b'{"choices": [')) as server:
        result = run(spec_at(stub, server.url, max_model_calls=2, max_retry_seconds=5))
    assert (result.failure.kind, result.usage.calls, result.usage.partial, len(server.seen)) == ("budget", 2, True, 2)


def test_a_call_is_over_with_its_last_event_though_the_server_keeps_the_connection():
    def lingering(call):
        call.reply(chat_stream(chunk(content="Hi."), usage=None), **{"content-type": "text/event-stream"})
        call.wait_for_hangup()

    with provider(lingering) as server, gateway_to(server, max_tokens=100) as gateway, connect(gateway) as client:
        client.request("POST", "/v1/messages", json.dumps(ASK | {"stream": True}), {"x-api-key": gateway.token})
        response = client.getresponse()
        while b"message_stop" not in response.readline():
            pass
        assert (ask(gateway), len(server.seen)) == (400, 1)
        response.read()
        wait_until(lambda: getattr(server.seen[0], "was_hung_up_on", False))


def test_an_agent_that_ends_on_its_last_allowed_call_is_ok(stub):
    with ScriptedModel([HttpError(500), shell("true"), Say("Done.")]) as model:
        result = run(spec_at(stub, model.url, max_model_calls=2))
    assert (result.failure, result.usage.calls, len(model.requests)) == (None, 2, 3)


@pytest.mark.parametrize("way", MODE_OF_WAY)
def test_an_endpoint_and_its_cap_work_in_every_way_or_are_refused(way, stub, workdir, tmp_path):
    with ScriptedModel(ENDLESS) as model:
        options = {"model": MODEL, "endpoint": {"url": model.url}, "max_model_calls": 2}
        attempt = getattr(Ways(stub, workdir, tmp_path, LOOP, options), way)
        if rule_for("endpoint", MODE_OF_WAY[way]):
            with pytest.raises(HarnessError, match="endpoint: the gateway would not outlive"):
                attempt()
        else:
            assert (attempt().failure, len(model.requests)) == ("budget", 2)


def test_exec_tells_of_a_failure_that_the_cli_exits_on_in_silence(stub, workdir, tmp_path):
    with ScriptedModel([HttpError(400, "No.")]) as model:
        ways = Ways(stub, workdir, tmp_path, f"{LOOP} 2>/dev/null", {"model": MODEL, "endpoint": {"url": model.url}})
        assert ways.exec().failure == "provider"


def test_a_workflows_cap_holds_for_its_steps_together_and_over_a_resume(stub):
    async def main(ctx):
        await ctx.parallel(*(ctx.agent("main", "Go.") for _ in range(3)))

    with ScriptedModel(ENDLESS) as model:
        spec = spec_at(stub, model.url, max_model_calls=5, agent=Agent("Work."))
        first = run_workflow(main, spec)
        assert (first.failure.kind, len(model.requests)) == ("budget", 5)
        run_workflow(main, replace(spec, resume=first.run_id, max_model_calls=7))
        assert len(model.requests) == 7


def test_each_turn_of_a_session_has_its_own_bill_and_cap(stub, workdir):
    # It reads an interrupt only once the turn has its result, so it must not give a second one.
    agent = stubs.agent(stub, *[f"{START}; {LOOP}; {END}"] * 3, on_interrupt=stubs.ACKNOWLEDGE)
    with ScriptedModel([shell("true"), Say("One."), shell("true"), Say("Two.")]) as model:
        spec = SessionSpec("claude-code", "rpc", workdir, executable=agent, model=MODEL, endpoint=Endpoint(model.url))
        with BlockingSession(spec) as session:
            turns = [session.run("Go."), session.run("Go.", max_model_calls=1), session.run("Go.")]

    assert [turn.failure and turn.failure.kind for turn in turns] == [None, "budget", None]
    assert [turn.usage.calls for turn in turns] == [2, 1, 1]
    assert sum(turn.tokens_in for turn in turns) == model.total.tokens_in


@pytest.mark.parametrize(
    ("error", "kind"),
    [(HttpError(401), "auth"), (HttpError(429, code="insufficient_quota"), "rate-limit")],
)
def test_an_error_that_no_retry_mends_ends_the_run_at_once(stub, error, kind):
    with ScriptedModel([error]) as model:
        result = run(spec_at(stub, model.url))
    assert (result.failure.kind, result.failure.retryable, len(model.requests)) == (kind, False, 1)


def test_silent_retries_are_warnings_and_have_a_bound(stub):
    events = []
    with ScriptedModel([HttpError(503, "Busy.")]) as model:
        result = run(spec_at(stub, model.url, max_retry_seconds=0.5, on_event=events.append))

    assert (result.failure.kind, result.failure.retryable, result.usage.calls) == ("provider", True, 0)
    assert "max_retry_seconds=0.5" in result.failure.message and "Busy." in result.failure.message
    assert len([event for event in events if event.kind == "warning" and event.failure]) == len(model.requests) > 1


def test_retries_have_a_bound_while_another_call_is_in_flight():
    release = threading.Event()

    def busy(call):
        if call is call.server.seen[0]:
            release.wait(60)
        call.reply({"error": "Busy."}, 503)

    with provider(busy) as server, gateway_to(server, max_retry_seconds=0.1) as gateway, ThreadPoolExecutor(1) as pool:
        pool.submit(ask, gateway)
        wait_until(lambda: server.seen)
        statuses = [ask(gateway)]
        time.sleep(0.1)
        statuses += [ask(gateway), ask(gateway)]
        release.set()
    assert (statuses, len(server.seen)) == ([503, 503, 400], 3)


def test_a_title_that_is_asked_for_first_and_fails_last_is_not_the_agents_failure():
    release = threading.Event()

    def slow_title(call):
        call.reply(*(chat_reply(), 200) if "tools" in call.body else ({"error": "No."}, release.wait(60) and 403))

    with provider(slow_title) as server, gateway_to(server) as gateway, ThreadPoolExecutor(1) as pool:
        title = pool.submit(ask, gateway)
        wait_until(lambda: server.seen)
        assert ask(gateway, **WITH_TOOLS) == 200
        release.set()
        assert (title.result(), gateway.account.last_failure, ask(gateway, **WITH_TOOLS)) == (403, None, 200)


def test_a_wait_longer_than_the_bound_is_not_begun(stub):
    with ScriptedModel([HttpError(429, headers={"Retry-After": "90"})]) as model:
        failure = run(spec_at(stub, model.url, max_retry_seconds=60)).failure
    assert (failure.kind, failure.retry_after_seconds, len(model.requests)) == ("rate-limit", 90, 1)


def test_a_usage_limit_says_when_it_resets(stub):
    limit = HttpError(429, code="usage_limit_reached", details={"resets_at": int(time.time()) + 86400})
    with ScriptedModel([limit]) as model:
        assert run(spec_at(stub, model.url)).failure.retry_after_seconds == pytest.approx(86400, abs=120)


def test_an_endpoint_that_is_down_is_the_providers_fault_and_no_timeout(stub):
    with provider() as server:
        pass
    failure = run(spec_at(stub, server.url, timeout_seconds=2)).failure
    assert (failure.kind, failure.retryable) == ("provider", True) and f"cannot reach {server.url}" in failure.message


def test_the_status_outranks_a_cli_that_calls_a_failure_a_success(stub):
    with ScriptedModel([shell("true"), HttpError(400, "prompt is too long: 210000 tokens > 200000 maximum")]) as model:
        assert run(spec_at(stub, model.url)).failure.kind == "limit"


@pytest.mark.parametrize("body", [b'{"choices": [', b"<html>", b"", b"[]"])
def test_a_malformed_reply_is_an_error_and_the_gateway_goes_on(stub, body):
    events = []
    with provider(lambda call: call.reply(body if len(call.server.seen) == 1 else chat_reply())) as server:
        result = run(spec_at(stub, server.url, on_event=events.append))
    assert result.ok and [event.failure.kind for event in events if event.failure] == ["provider"]


def test_a_cancel_closes_the_connection_to_the_endpoint(stub):
    cancel = threading.Event()
    with provider(lambda call: (cancel.set(), call.wait_for_hangup())) as server:
        result, began = run(spec_at(stub, server.url, cancel=cancel)), time.monotonic()
        wait_until(lambda: getattr(server.seen[0], "was_hung_up_on", False))
    assert (result.failure.kind, result.usage.partial) == ("cancelled", True) and time.monotonic() - began < 30
    assert "harness-model-server" not in [thread.name for thread in threading.enumerate()]


def test_a_cli_that_goes_past_the_gateway_gets_no_verdict(stub):
    with provider() as server:
        result = run(spec_at(stub, server.url, FINISH, "sleep 60"))
    assert (result.failure.kind, result.usage.source, result.tokens_in) == ("launch", "cli", 100)
    assert "does not call the endpoint" in result.failure.message


@pytest.mark.parametrize("option", ["max_model_calls", "max_retry_seconds"])
def test_an_option_of_the_gateway_is_refused_without_one(stub, option):
    with pytest.raises(HarnessError, match=f"{option}: needs an `endpoint`"):
        run(stub.spec(FINISH, **{option: 1}))
