"""The client's own rules, against a stand-in. Real agents are in the conformance suite."""

import json
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from harness import HarnessError
from harness.sessions.registry import get_session_capabilities
from harness.sessions.result import Message
from harness.sessions.session import open_session
from harness.sessions.spec import SessionSpec
from harness.sessions.stored import SessionReference, allow_tools

pytestmark = pytest.mark.anyio

CANCELLED = {"outcome": "cancelled"}


@pytest.fixture
def spec(stub, workdir):
    executable = stub.executable(f'exec "{sys.executable}" -S "{Path(__file__).with_name("acp_stand_in.py")}"')
    return SessionSpec("goose", "acp", workdir, executable=executable, timeout_seconds=60)


def permission(kind, *option_kinds):
    options = [{"optionId": f"{each}-{n}", "name": f"Option {n}", "kind": each} for n, each in enumerate(option_kinds)]
    call = {"toolCallId": "call", "kind": kind, "title": "Do it"}
    return {"id": 0, "method": "session/request_permission", "params": {"toolCall": call, "options": options}}


def selected(option):
    return {"outcome": "selected", "optionId": option}


async def replies_to(spec, *frames):
    async with await open_session(spec) as session:
        return json.loads((await session.run(json.dumps(frames))).text)


@pytest.mark.parametrize(
    ("request_", "outcome"),
    [
        (permission("read", "allow_always", "allow_once", "reject_once"), selected("allow_once-1")),
        (permission("execute", "allow_once", "reject_always", "reject_once"), selected("reject_once-2")),
        (permission("read", "allow_always", "reject_once"), CANCELLED),
        (permission("execute", "allow_once", "reject_always"), CANCELLED),
        (permission("read", "allow_once", "allow_once", "reject_once"), selected("reject_once-2")),
    ],
    ids=["allowed", "not allowed", "only for good", "rejected only for good", "a question"],
)
async def test_a_policy_answers_for_this_request_alone(spec, request_, outcome):
    (reply,) = await replies_to(replace(spec, request_policy=allow_tools("read")), request_)

    assert reply["result"]["outcome"] == outcome


async def test_bypass_approves_but_answers_no_question(spec):
    requests = permission("execute", "allow_once"), {**permission("other", "allow_once", "allow_once"), "id": 1}
    replies = await replies_to(replace(spec, permission_policy="bypass"), *requests)

    assert [reply["result"]["outcome"] for reply in replies] == [selected("allow_once-0"), CANCELLED]


async def test_no_file_is_read_for_the_agent(spec):
    (reply,) = await replies_to(spec, {"id": 0, "method": "fs/read_text_file", "params": {"path": "heard"}})

    assert reply["error"]["code"] == -32601


async def test_replayed_history_is_read_but_is_not_the_next_turn(spec, workdir):
    stored = SessionReference(harness="goose", session_id="stored", workdir=workdir)
    earlier = [Message("user", "Hello."), Message("assistant", "Welcome.")]
    async with await open_session(spec) as session:
        assert (await session.history(stored), await session.history()) == (earlier, [])
    async with await open_session(replace(spec, resume=stored)) as session:
        result = await session.run("[]")

        assert (result.text, result.tokens_in) == ("[]", None)
        assert await session.history() == [*earlier, Message("user", "[]"), Message("assistant", "[]")]


async def test_a_model_is_chosen_among_those_on_offer(spec, workdir):
    async with await open_session(replace(spec, model="large")):
        last = json.loads((workdir / "heard").read_text().splitlines()[-1])

    assert last["params"] == {"sessionId": "new", "configId": "m", "value": "large"}
    with pytest.raises(HarnessError, match="does not offer 'larg'"):
        await open_session(replace(spec, model="larg"))


async def test_refusals(spec, workdir):
    for changes, complaint in [
        ({"resume": SessionReference(harness="goose", session_id="lost", workdir=workdir)}, "no session 'lost'"),
        ({"env": {"PROTOCOL_VERSION": "2"}}, "version 2 of the protocol"),
        ({"permission_policy": "read-only"}, "does not support 'read-only'"),
        ({"harness": "mistral-vibe", "trust_workdir": True}, "cannot trust a folder"),
    ]:
        with pytest.raises(HarnessError, match=complaint):
            await open_session(replace(spec, **changes))


def test_an_agent_that_was_not_observed_claims_no_usage():
    capabilities = get_session_capabilities("goose", "acp")

    assert (capabilities.evidence, capabilities.supports("tokens")) == ("documented", False)


def tool_call(kind):
    update = {"sessionUpdate": "tool_call", "toolCallId": kind, "kind": kind, "status": "in_progress"}
    return {"method": "session/update", "params": {"sessionId": "new", "update": update}}


@pytest.mark.parametrize(("kinds", "answer"), [(["read"], "allow_once-0"), (["read", "execute"], "reject_once-1")])
async def test_openhands_is_approved_only_for_the_calls_that_a_policy_has_seen(spec, kinds, answer):
    """Its one request stands for all the calls of a reply, and names none."""
    request = permission("other", "allow_once", "reject_once")
    request["params"]["options"].append({"optionId": "risk_based", "kind": "allow_once"})
    spec = replace(spec, harness="openhands", request_policy=allow_tools("read"))
    (reply,) = await replies_to(spec, *map(tool_call, kinds), request)

    assert reply["result"]["outcome"] == selected(answer)


async def test_openhands_is_refused_what_its_server_would_ignore(spec, tmp_path):
    (tmp_path / "agent_settings.json").write_text('{"llm": {"model": "openai/gpt-5.4"}}')
    spec = replace(spec, harness="openhands", config_home=tmp_path)
    for changes, complaint in [({"model": "gpt-4o"}, "settings, openai/gpt-5.4"), ({"resume": "lost"}, "no session")]:
        with pytest.raises(HarnessError, match=complaint):
            await open_session(replace(spec, **changes))
