"""What scenarios ask of a run. The right answer is always the scripted model's own record."""

from __future__ import annotations

from collections.abc import Collection

from harness.contract.events import Event
from harness.contract.usage import Spend
from harness.verification.scenarios.trial import HOUSE_RULE, Take, Trial


def expect_success(trial: Trial, take: Take) -> bool:
    """An `ok` run that spent what the model served. If it is not `ok`, nothing else is worth saying."""
    if not trial.expect(take.result.ok, "the run to succeed", str(take.result.failure)):
        return False
    _expect_sound_report(trial, take)
    _expect_tokens(trial, take)
    _expect_cost(trial, take)
    return True


def expect_failure(trial: Trial, take: Take, kind: str) -> bool:
    """A run that failed in this way, and claims no more than was served."""
    failure = take.result.failure
    if not trial.expect(failure and failure.kind == kind, f"a failure of the kind {kind!r}", failure and str(failure)):
        return False
    _expect_sound_report(trial, take)
    _expect_no_more_than_served(trial, take)
    return True


def expect_sent(trial: Trial, take: Take, name: str, text: str) -> None:
    """`text` was in a request for the agent's own work, whole and unaltered."""
    sent = [request.text for request in take.requests if not trial.adapter.is_side_call(request.tools, request.text)]
    if not any(text in request for request in sent):
        lines, received = text.splitlines(), {line for request in sent for line in request.splitlines()}
        seen = f"{len(received.intersection(lines))} of its {len(lines)} lines in {len(sent)} requests"
        trial.problems.append(f"expected {name} ({text[:30]!r}...) to reach the model, saw {seen}")


def expect_input_sent(trial: Trial, take: Take) -> None:
    """The prompt and the instructions arrived, and did not hide the repository's own."""
    expect_sent(trial, take, "the prompt", take.spec.prompt)
    if take.spec.instructions:
        expect_sent(trial, take, "the instructions", take.spec.instructions)
    for name in trial.adapter.instruction_files[-1:]:
        expect_sent(trial, take, f"the repository's {name}", HOUSE_RULE)


def expect_workdir_untouched(trial: Trial, *, but: Collection[str] = ()) -> None:
    changes = [name for name in trial.workdir.changes() if name not in but]
    trial.expect(not changes, "nothing else to change in the workdir", changes)


def expect_answer(trial: Trial, take: Take, answer: str) -> None:
    trial.expect_equal("the final text", answer, take.result.text and take.result.text.strip())
    if (events := _claimed_events(trial, take)) is not None:
        said = "".join(event.text or "" for event in events if event.kind == "text")
        trial.expect(answer in said, f"text Events that say {answer!r}", said)


def expect_tool_events(trial: Trial, take: Take, command: str) -> None:
    if (events := _claimed_events(trial, take)) is None:
        return
    calls = [event for event in events if event.kind == "tool_call"]
    ours = [call for call in calls if call.tool and command in str(call.input)]
    if trial.expect(len(ours) == 1, f"one tool_call Event with the input {command!r}", [call.input for call in calls]):
        returned = [event.call_id for event in events[events.index(ours[0]) :] if event.kind == "tool_result"]
        trial.expect(returned.count(ours[0].call_id) == 1, f"then one tool_result for {ours[0].call_id!r}", returned)


def _claimed_events(trial: Trial, take: Take) -> list[Event] | None:
    return take.events if trial.capabilities.supports("events") else None


def _expect_sound_report(trial: Trial, take: Take) -> None:
    result = take.result
    trial.expect_equal("parse_error", None, result.parse_error)
    if take.events is None:
        return
    kinds = [event.kind for event in take.events if event.kind != "other"]
    trial.expect(kinds.count("finished") == 1 and kinds[-1] == "finished", "one `finished` Event, last", kinds)
    if result.ok and trial.capabilities.supports("events"):
        trial.expect(kinds.count("started") == 1, "one `started` Event", kinds)
    added = sum((event.spend for event in take.events if event.spend), Spend())
    reported = (result.tokens_in or 0, result.tokens_out or 0)
    trial.expect_equal("the sum of the usage Events", reported, (added.tokens_in or 0, added.tokens_out or 0))


def _expect_tokens(trial: Trial, take: Take) -> None:
    must_be_exact = trial.capabilities.features["tokens"] == "native"
    if must_be_exact:
        trial.expect_equal("usage.partial", False, take.result.usage.partial)
    elif take.result.usage.partial:
        _expect_no_more_than_served(trial, take)
        return
    for name, reported, served in _counts(take):
        if reported is not None or (must_be_exact and name.startswith("tokens")):
            trial.expect_equal(name, served, reported)


def _expect_no_more_than_served(trial: Trial, take: Take) -> None:
    for name, reported, served in _counts(take):
        trial.expect((reported or 0) <= served, f"{name} to be at most {served}", reported)


def _counts(take: Take) -> list[tuple[str, int | None, int]]:
    result, served = take.result, take.served
    return [
        ("tokens_in", result.tokens_in, served.tokens_in or 0),
        ("tokens_out", result.tokens_out, served.tokens_out or 0),
        ("usage.cache_read", result.usage.cache_read, served.cache_read or 0),
        ("usage.cache_write", result.usage.cache_write, served.cache_write or 0),
        ("usage.reasoning", result.usage.reasoning, served.reasoning or 0),
    ]


def _expect_cost(trial: Trial, take: Take) -> None:
    if trial.capabilities.supports("cost"):
        trial.expect(take.result.cost_usd, "a cost", take.result.cost_usd)
    if trial.capabilities.features["cost"] == "native":
        trial.expect_equal("cost_source", "reported", take.result.cost_source)
