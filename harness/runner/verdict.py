"""Whether a run failed. The first cause that applies is the one reported."""

from __future__ import annotations

from harness.contract.failure import Failure
from harness.contract.result import SubprocOutcome
from harness.parsers import Parser


def judge(
    outcome: SubprocOutcome,
    parser: Parser,
    reason_to_stop: Failure | None,
    stop_explanation: str | None,
    parse_error: str | None,
) -> Failure | None:
    """`reason_to_stop` is what the output itself gave harness reason to stop for, such as an exceeded budget."""
    if outcome.termination == "launch-failed":
        return Failure("launch", outcome.launch_error or "it could not be started")
    return (
        _stopped_by_harness(outcome, parser, reason_to_stop, stop_explanation)
        or reason_to_stop
        or parser.failure
        or _bad_exit(outcome, parser)
        or _no_completion(outcome, parser, parse_error)
    )


def _stopped_by_harness(
    outcome: SubprocOutcome, parser: Parser, reason_to_stop: Failure | None, explanation: str | None
) -> Failure | None:
    why = explanation or f"it was stopped ({outcome.termination})"
    match outcome.termination:
        case "timed-out" if (cause := parser.retrying) and cause.kind in ("auth", "rate-limit", "provider"):
            return Failure(cause.kind, f"{why}, still retrying: {cause.message}", cause.retryable)
        case "timed-out":
            return Failure("timeout", why)
        case "cancelled":
            return reason_to_stop if reason_to_stop and reason_to_stop.message == why else Failure("cancelled", why)
        case "over-limit":
            return reason_to_stop if reason_to_stop and reason_to_stop.message == why else Failure("limit", why)
        case "signaled" if explanation is not None:
            return Failure("incomplete", why, retryable=True)
    return None if outcome.callback_error is None else Failure("callback", outcome.callback_error)


def _bad_exit(outcome: SubprocOutcome, parser: Parser) -> Failure | None:
    if outcome.termination == "signaled":
        return Failure("agent", f"it was killed by {outcome.signal}")
    if outcome.termination == "exited" and outcome.exit_code != 0:
        return parser.retrying or parser.explain_exit(outcome.exit_code)
    return None


def _no_completion(outcome: SubprocOutcome, parser: Parser, parse_error: str | None) -> Failure | None:
    if parser.completed:
        return None
    cause = f" (its output could not be parsed: {parse_error})" if parse_error else ""
    return parser.retrying or Failure("incomplete", f"it exited without reporting that it had finished{cause}")
