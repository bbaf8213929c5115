"""Whether a run failed. The first cause that applies is the one reported."""

from __future__ import annotations

import signal
from dataclasses import replace

from harness.contract.failure import Failure
from harness.contract.result import SubprocOutcome
from harness.parsers import Parser
from harness.parsers._failures import is_machine_fault

# How a shutdown, a scheduler, an operator or the kernel's memory killer ends a process. A crash has other signals.
_OUTSIDE_SIGNALS = ("SIGHUP", "SIGINT", "SIGKILL", "SIGTERM")
# A CLI that handles such a signal, or a launcher whose child dies of one, exits with 128 plus its number.
_SIGNAL_OF_EXIT_CODE = {128 + signal.Signals[name]: name for name in _OUTSIDE_SIGNALS}
_OF_A_MODEL_CALL = ("auth", "rate-limit", "provider", "limit")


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
        or _machine_fault(outcome, parser)
        or parser.failure
        or _bad_exit(outcome, parser)
        or _no_completion(outcome, parser, parse_error)
    )


def outside_signal(outcome: SubprocOutcome) -> str | None:
    """The name of the signal from outside that ended a process. None for a crash, or if harness itself stopped it."""
    if outcome.termination == "exited":
        return _SIGNAL_OF_EXIT_CODE.get(outcome.exit_code)
    return outcome.signal if outcome.termination == "signaled" and outcome.signal in _OUTSIDE_SIGNALS else None


def _stopped_by_harness(
    outcome: SubprocOutcome, parser: Parser, reason_to_stop: Failure | None, explanation: str | None
) -> Failure | None:
    why = explanation or f"it was stopped ({outcome.termination})"
    match outcome.termination:
        case "timed-out" if (cause := parser.retrying) and cause.kind in _OF_A_MODEL_CALL:
            return replace(cause, message=f"{why}, still retrying: {cause.message}")
        case "timed-out":
            return Failure("timeout", why)
        case "cancelled":
            return reason_to_stop if reason_to_stop and reason_to_stop.message == why else Failure("cancelled", why)
        case "over-limit":
            return reason_to_stop if reason_to_stop and reason_to_stop.message == why else Failure("limit", why)
        case "signaled" if explanation is not None:
            return Failure("incomplete", why, retryable=True)
    return None if outcome.callback_error is None else Failure("callback", outcome.callback_error)


def _machine_fault(outcome: SubprocOutcome, parser: Parser) -> Failure | None:
    """The CLI was ended from outside, or died for lack of disk, memory or processes."""
    if outcome.termination not in ("exited", "signaled"):
        return None
    if parser.failure and parser.failure.kind != "agent":  # It had given a reason of its own.
        return None
    if (name := outside_signal(outcome)) or parser.was_interrupted:
        return Failure("incomplete", f"it was killed by {name or 'a signal'}", retryable=True)
    if outcome.exit_code == 0 and parser.completed:
        return None
    complaint = parser.failure or parser.explain_exit(outcome.exit_code)
    return complaint if is_machine_fault(complaint) else None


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
