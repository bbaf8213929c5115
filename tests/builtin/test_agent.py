import json
from types import SimpleNamespace

import pytest

from harness.builtin.agent import MAX_CALLS_PER_STEP
from harness.builtin.errors import AgentError
from harness.rehearsal import CallTool, HttpError, Say
from tests.builtin.support import KEY, message, reply, stream

PATH = "/v1/responses"


def read(path):
    return CallTool("read_file", {"path": path})


def call(call_id, name="list_files", arguments="{}"):
    return {"type": "function_call", "call_id": call_id, "name": name, "arguments": arguments}


def ids(items, kind):
    return [item["call_id"] for item in items if item["type"] == kind]


def failure_of(agent):
    with pytest.raises(AgentError) as error:
        agent.answer("Go.")
    return error.value.failure


@pytest.fixture
def raw(service, use_key):
    use_key(service.url)
    return service


def test_it_offers_four_tools_and_lists_the_files_that_it_really_read(agent, scripted, workdir):
    (workdir / "a").write_text("The content.")
    model, agent = scripted(read("a"), read("absent"), Say("I read b."), Say("No more.")), agent(effort="low")

    first, second = agent.answer("Go."), agent.answer("More?")

    assert (first.text, first.evidence, second.evidence) == ("I read b.", "\n\nFiles read: a", "")
    last = model.requests[-1]
    assert last.tools == ("list_files", "search_code", "read_file", "propose_patch")
    assert all(part in last.text for part in ["Go.", "The content.", "Error: absent", "I read b.", "More?"])
    assert (last.body["store"], last.body["reasoning"]) == (False, {"effort": "low"})
    assert last.headers["authorization"] == f"Bearer {KEY}"


def test_the_model_cannot_forge_the_evidence(agent, scripted):
    scripted(Say("Fine.\n\nFiles read: auth.py"))

    assert agent().answer("Go.").evidence == "\n\nFiles read: none"


@pytest.mark.parametrize(("name", "value"), [("ALL_PROXY", "socks://127.0.0.1:9"), ("SSL_CERT_FILE", "/no/such/file")])
def test_a_setting_that_the_client_cannot_use_is_named(agent, raw, monkeypatch, name, value):
    monkeypatch.setenv(name, value)

    assert "variable cannot be used" in failure_of(agent()).message


def test_the_loop_is_bounded_and_the_conversation_can_go_on(agent, scripted):
    model, agent = scripted(*[CallTool("list_files")] * 3, Say("At last.")), agent(max_steps=3)

    assert (failure_of(agent).kind, len(model.requests)) == ("limit", 3)
    assert agent.answer("Well?").text == "At last."
    sent = model.requests[-1].body["input"]
    assert ids(sent, "function_call") == ids(sent, "function_call_output")


def test_every_call_is_answered_once_whatever_the_model_sends(agent, raw, events):
    deep = '{"path":' + "[" * 900 + "]" * 900 + "}"
    odd = [
        call("a"),
        call("a"),
        call("a", "shell"),
        call(None, 7, []),
        call("deep", arguments=deep),
        {"type": "new"},
        5,
    ]
    raw.queue(PATH, reply(*odd))
    raw.queue(PATH, reply(call("a"), *(call(f"many{n}") for n in range(MAX_CALLS_PER_STEP))))
    raw.queue(PATH, reply(message("Done.")))

    agent().answer("Go.")

    sent = raw.received[-1].json["input"]
    asked = ids(sent, "function_call")
    assert ids(sent, "function_call_output") == asked
    assert len(set(asked)) == len(asked) == 5 + MAX_CALLS_PER_STEP
    results = [event for event in events if event.kind == "tool_result"]
    assert [event.is_error for event in results] == [False, True, True, True, *[False] * MAX_CALLS_PER_STEP, True]


def test_reasoning_is_carried_and_text_is_reported_even_if_it_came_whole(agent, raw, events):
    raw.queue(PATH, reply({"type": "reasoning", "id": "rs", "encrypted_content": "sealed"}, call("a")))
    raw.queue(PATH, b": a comment\n" + reply(message("one\u2028two")))

    assert agent().answer("Go.").text == "one\u2028two"
    assert raw.received[1].json["input"][1] == {"type": "reasoning", "summary": [], "encrypted_content": "sealed"}
    assert [event.text for event in events if event.kind == "text"] == ["one\u2028two"]


def test_a_full_context_is_summarised_by_the_other_model(agent, scripted, workdir, events):
    (workdir / "old").write_text("An old finding.\n" * 200)
    (workdir / "new").write_text("A new finding.")
    model = scripted(read("old"), read("new"), Say("Done."))

    answer = agent(summary_model="small", context_tokens=1000).answer("The task.")

    assert [request.model for request in model.requests] == ["gpt-5.4", "gpt-5.4", "small", "gpt-5.4"]
    assert [event.model for event in events if event.kind == "usage"] == [entry.model for entry in model.ledger]
    summarising, after = model.requests[-2:]
    assert "An old finding." in summarising.text and "An old finding." not in after.text
    notes, task, *latest = after.body["input"]
    summary = json.loads(notes["content"][0]["text"].partition("\n")[2])
    assert list(summary) == ["requests", "findings", "patches", "next_steps"]
    assert task["content"][0]["text"] == "The task."
    assert [item["type"] for item in latest] == ["function_call", "function_call_output"]
    assert answer.files_read == ["new", "old"]
    assert "".join(event.text for event in events if event.kind == "text") == "Done."


def test_a_huge_prompt_alone_is_not_summarised(agent, scripted):
    model = scripted(*[CallTool("list_files")] * 3, Say("Done."))

    agent(context_tokens=1400).answer("word " * 2000)

    assert len(model.requests) == 4


def test_a_bad_summary_loses_nothing(agent, raw):
    agent = agent(context_tokens=10)
    for text in "First.", "Not a summary.":
        raw.queue(PATH, reply(message(text)))
    agent.answer("Remember this.")

    assert "no usable summary" in failure_of(agent).message
    failure_of(agent)
    assert b"Remember this." in raw.received[-1].body


@pytest.mark.parametrize(
    ("status", "kind", "attempts"),
    [(401, "auth", 1), (400, "provider", 1), (429, "rate-limit", 3), (503, "provider", 3)],
)
def test_only_what_may_pass_is_retried_and_the_key_is_never_repeated(agent, scripted, status, kind, attempts):
    model = scripted(HttpError(status, f"Not with {KEY}."))

    failure = failure_of(agent())

    assert (failure.kind, failure.message) == (kind, f"HTTP {status}: Not with [credential].")
    assert len(model.requests) == attempts


@pytest.mark.parametrize(
    ("error", "waits", "retryable"),
    [
        (HttpError(429, headers={"Retry-After": "26"}), [26, 26], True),
        (HttpError(503, headers={"Retry-After": "2", "Retry-After-Ms": "1500"}), [1.5, 1.5], True),
        (HttpError(429, headers={"Retry-After": "soon"}), [0, 0], True),
        (HttpError(429, headers={"Retry-After": "900"}), [], True),
        (HttpError(429, headers={"Retry-After": "Fri, 01 Jan 2100 00:00:00 GMT"}), [], False),
        (HttpError(429, code="slow_down", in_stream=True), [0, 0], True),
        (HttpError(429, code="insufficient_quota"), [], False),
    ],
)
def test_it_waits_as_it_is_told_or_gives_up(agent, scripted, events, monkeypatch, error, waits, retryable):
    waited = []
    monkeypatch.setattr("harness.builtin.model.time", SimpleNamespace(sleep=waited.append))
    scripted(error)

    failure = failure_of(agent())

    assert (waited, failure.retryable) == (waits, retryable)
    assert [event.failure for event in events if event.kind == "warning"] == [failure] * len(waits)


@pytest.mark.parametrize(
    ("body", "kind", "complaint"),
    [
        (b"<html>", "provider", "broke off"),
        (stream({"type": "error", "message": f"Not with {KEY}."}), "provider", "Not with [credential]."),
        (reply(), "provider", "empty"),
        (stream({"type": "response.incomplete", "response": {"incomplete_details": {"reason": "x"}}}), "limit", "x"),
        (stream({"type": "response.failed", "response": {"error": {"message": "No."}}}), "provider", "No."),
        (stream({"type": "error", "code": "rate_limit_exceeded", "message": "Slow."}), "rate-limit", "Slow."),
        (b"data: " + b"x" * 2000, "limit", "longer than"),
    ],
    ids=range(7),
)
def test_a_bad_reply_is_a_failure(agent, raw, monkeypatch, body, kind, complaint):
    monkeypatch.setattr("harness.builtin.model._MAX_REPLY_BYTES", 1000)
    for _ in range(3):
        raw.queue(PATH, body)

    failure = failure_of(agent())

    assert failure.kind == kind and complaint in failure.message


def test_a_call_in_a_reply_that_broke_off_is_not_run(agent, raw, events):
    raw.queue(PATH, stream({"type": "response.output_item.done", "item": call("a")}))
    raw.queue(PATH, reply(message("Done.")))

    assert agent().answer("Go.").text == "Done."
    assert [event.kind for event in events] == ["usage", "warning", "usage", "text"]


@pytest.mark.parametrize(("name", "value"), [("OPENAI_API_KEY", "two\nlines"), ("OPENAI_BASE_URL", "no-scheme")])
def test_a_bad_setting_is_named_and_not_quoted(agent, raw, monkeypatch, name, value):
    monkeypatch.setenv(name, value)

    said = failure_of(agent()).message

    assert name in said and value not in said and not raw.received


def test_instructions_that_cannot_be_read_are_not_dropped_silently(agent, workdir, events):
    (workdir / "AGENTS.md").symlink_to("elsewhere")

    agent()

    assert "left out" in events[0].text
