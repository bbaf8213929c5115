import pytest

from harness import HarnessError, RunSpec, build_command, run
from harness.adapters.amp import AmpOptions
from tests.support.agents import START, message, say


def test_resume_is_a_subcommand_and_leaves_the_thread_resumable():
    args = build_command(RunSpec("amp", "Go.", "/work", resume="T-1", native_options=AmpOptions("high"))).args

    assert args[:3] == ["threads", "continue", "T-1"]
    assert args[-3:] == ["--mode=high", "--no-archive-after-execute", "--execute=Go."]


@pytest.mark.parametrize(
    "option", [{"model": "gpt-5.4"}, {"max_cost_usd": 1}, {"native_options": AmpOptions(" ")}], ids=str
)
def test_what_it_cannot_honour_is_refused_by_name(option):
    with pytest.raises(HarnessError, match=f"^{next(iter(option))}"):
        build_command(RunSpec("amp", "Go.", "/work", **option))


def test_a_wait_for_a_login_ends_the_run_and_the_link_is_no_event(stub):
    events = []
    waiting = "printf 'No API key found. Starting login flow...\\nlogin?authToken=secret\\n'; sleep 50"

    result = run(stub.spec(waiting, harness="amp", on_event=events.append))

    assert result.failure.kind == "auth"
    assert result.exit_code == -1
    assert not result.timed_out
    assert not any("secret" in (event.text or "") for event in events)


def test_an_error_with_exit_0_keeps_its_cause(stub):
    ending = {"type": "result", "subtype": "error_during_execution", "is_error": True, "error": "Out of Credits"}

    assert "Out of Credits" in run(stub.spec(START, say(ending), harness="amp")).failure.message


def test_max_tokens_holds_over_messages_that_have_no_id(stub):
    call = say(message("Working.", id=None, model=None, tokens_in=600))

    result = run(stub.spec(START, call, call, "sleep 50", harness="amp", max_tokens=1000))

    assert (result.failure.kind, result.tokens_in) == ("budget", 1200)
