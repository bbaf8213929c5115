"""Whose fault an error was, and whether trying again may help. Every parser and the built-in agent ask here.

Structure decides first: the kind that the CLI gave, then the provider's error code, then the HTTP status. Wording
decides last. A failure of the agent's own, such as a full context, is never retryable.
"""

from __future__ import annotations

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from harness.contract.failure import Failure, FailureKind
from harness.parsers._fields import amount

MAX_MESSAGE_CHARACTERS = 2000
MAX_RETRYABLE_WAIT_SECONDS = 3600
"""A limit that lifts later than this is one to come back for, not one to retry."""
CUT_SHORT = Failure("limit", "the reply was cut at the model's limit on output tokens")


class _Cause(NamedTuple):
    kind: FailureKind
    retryable: bool = False


_AUTH = _Cause("auth")
_THROTTLED = _Cause("rate-limit", retryable=True)
_EXHAUSTED = _Cause("rate-limit")
_OUTAGE = _Cause("provider", retryable=True)
_REFUSED = _Cause("provider")
_TOO_LONG = _Cause("limit")
_MACHINE = _Cause("incomplete", retryable=True)

# The codes of providers, and the names that CLIs and litellm give to their errors. Case and `_` do not count.
_CODES: Mapping[_Cause, str] = {
    _TOO_LONG: """
        context_length_exceeded context_window_exceeded model_context_window_exceeded exceed_context_size_error
        model_max_prompt_tokens_exceeded request_too_large string_above_max_length max_output_tokens
        ContextWindowExceededError
    """,
    _EXHAUSTED: """
        insufficient_quota billing_error billing_hard_limit_reached billing_not_active credit_balance_exhausted
        usage_limit_reached usage_limit_exceeded usage_not_included api_key_spend_limit_exceeded
        project_spend_limit_exceeded organization_spend_limit_exceeded organization_usage_limit_exceeded
    """,
    _AUTH: "invalid_api_key authentication_error authentication_failed AuthenticationError PermissionDeniedError",
    _REFUSED: "model_not_found DeploymentNotFound NotFoundError",
    _THROTTLED: "rate_limit_exceeded slow_down",
    _OUTAGE: """
        overloaded_error server_overloaded server_is_overloaded flex_unavailable policy_capacity_unavailable
        http_connection_failed response_stream_connection_failed response_stream_disconnected
    """,
}
# These say no more than an HTTP status, and stand in for one that a CLI has dropped.
_STATUS_CODES: Mapping[int, str] = {
    400: "invalid_request_error bad_request BadRequestError",
    401: "unauthorized",
    404: "not_found_error",
    408: "Timeout",
    429: "rate_limit rate_limit_error RateLimitError",
    500: "api_error server_error internal_server_error InternalServerError",
    502: "APIConnectionError BadGatewayError ServiceUnavailableError",
}
_WORDINGS: Mapping[_Cause, str] = {
    _MACHINE: r"""
        \b(?:ENOSPC|EDQUOT|ENOMEM|EMFILE|ENFILE|SQLITE_FULL|MemoryError)\b
        | no.space.left.on.device | disk.quota.exceeded | database.or.disk.is.full | too.many.open.files
        | cannot.allocate.memory | (?<!cuda.)out.of.memory | memory.allocation.of.\d+.bytes.failed | std::bad_alloc
        | (?:cannot|can't|unable.to|failed.to).(?:fork|(?:start|create|spawn).(?:a.)?(?:new.)?(?:os.|worker.)?thread)
        | (?:spawn|fork|pthread_create|BlockingIOError).{0,200}(?:EAGAIN|resource.temporarily.unavailable)
        | uv_thread_create
    """,
    _EXHAUSTED: r"""
        exceeded.your.current.quota | ^quota.exceeded | exhausted.your.(?:\w+.)?(?:quota|capacity)
        | (?:hit|reached).your.(?!rate.limit|context)(?:[\w']+.){0,4}limit | key.limit.exceeded
        | (?:usage|hour|daily|weekly|monthly).limit.(?:has.been.)?reached | credit.balance.is.too.low
        | out.of.(?:extra.usage|(?:usage.)?credits) | credits.are.exhausted | requires.more.credits
        | spend(?:ing)?.(?:limit|cap) | insufficient.(?:credits|balance|funds) | payment.required
    """,
    _THROTTLED: r"rate.?limit | too.many.requests | resource.exhausted | throttl(?:ed|ing) | tokens.per.min",
    _TOO_LONG: r"""
        (?:prompt|input|conversation).(?:[ia]s.)?too.long | (?:prompt|input).(?:length.)?exceeds.(?:the.)?max
        | (?:exceed|overflow|greater.than|longer.than|larger.than|too.large.for|out.of.room).{0,80}
            context.?(?:length|window|size|limit)
        | context.?(?:length|window|size|limit).{0,40}(?:exceed|overflow|is.full|is.only|reached)
        | maximum.(?:context|prompt|model|allowed.input).length | max_model_len | max_new_tokens`?.must.be
        | token.count.{0,40}exceeds | tokens.exceed.the.configured.limit | exceeded.model.token.limit
        | reduce.the.length.of.the.messages | too.many.(?:input.)?tokens | range.of.input.length
        | (?:request|payload).(?:entity.)?too.large | exceeded.the.\d+.output.token.maximum
        | reason:.max_output_tokens | maximum.output.token.limit | token.limit.exceeded | configured.context.size
        | input.token.count.is.\d+.but | exceeds.the.maximum.allowed.length | decoded.body.exceeds
        | inputs`?.must.have.less.than | maximum.allowed.token.size | exceed.max.message.tokens
    """,
    _AUTH: r"""
        unauthori[sz]ed | unauthenticated | authentication.?(?:error|failed|required) | auth_error | no.auth.provided
        | not.(?:currently.)?(?:logged|signed).in | please.(?:log|sign).?in | (?:log|sign).?in.again | run./login
        | (?:token|api.?key|credentials).(?:has.|have.|is.|was.|been.){0,2}(?:expired|revoked)
        | security.token.included | token.could.not.be.refreshed | could.not.load.credentials
        | organization.has.been.disabled
        | (?:invalid|incorrect|missing|no)[\ _-](?:x-)?api.?key | api.key.not.valid | missing.environment.*api_key
    """,
    _OUTAGE: r"""
        overloaded | at.capacity | experiencing.high.demand | service.unavailable | internal.server.error | bad.gateway
        | \b(?:ECONNREFUSED|ECONNRESET|ETIMEDOUT|ENOTFOUND|EAI_AGAIN|ENETUNREACH|EHOSTUNREACH)\b
        | connection.?(?:error|refused|reset|failed|closed) | network.error | socket.hang.up | fetch.failed
        | (?:unable.to|cannot|can't|could.not|couldn't|failed.to).(?:connect|reach) | error.sending.request
        | stream.disconnected | request.timed.out | ^reconnecting | gateway.time.?out | upstream.connect.error
        | getaddrinfo | failure.in.name.resolution | dial.tcp | network.is.unreachable | connection.was.closed
        | error.(?:occurred.)?while.processing.your.request | provider.returned.error
        | :.unexpected.EOF$ | other.side.closed | API.Error:.terminated | stream.ended.without | no.usable.output
    """,
    _REFUSED: r"""
        model.{0,80}(?:does.not.exist|not.?found) | (?:unknown|not.a.valid).model | model.is.not.supported
        | invalid.model(?::|.name|.id) | issue.with.the.selected.model | no.endpoints.found.for
        | \b(?:API|provider).error: | API.call.failed
        | self.signed.certificate | certificate.verify.failed | unable.to.(?:verify|get).{0,30}certificate
    """,
}

# A bare number could be anything, such as a line in a stack trace. It is a status only in these settings.
_STATUS = r"""(?mx)
    (?: (?i: \b(?:status|status_?code|http|code|error) ) ["':=\ \[(]{1,4}
      | ^\W{0,3} (?= 401 | 403 | 429 | \d+\ (?:[{A-Z]|status) )
    ) ([45]\d\d) \b (?! [.,:/-]\d )
"""
_QUOTED_CODE = r"""\b(?:code|type)\\*["']?[:=] ?\\*["']?(\w+)|\blitellm\.(\w+):"""
_WAIT = r"(?i)(?:try again|retry|resets?)(?: in| after|-after:|Delay\W+) ?((?:\d{1,9}(?:\.\d+)? ?[a-z]+,? ?)+)"
_SECONDS_IN = {"ms": 0.001, "milli": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}


def classify(
    message: str,
    *,
    status: object = None,
    code: object = None,
    kind: FailureKind | None = None,
    retry_after_seconds: object = None,
    otherwise: FailureKind = "agent",
) -> Failure:
    """The failure that an error describes. Give whatever the CLI reports beside the `message`.

    `status` is an HTTP status, and `code` the provider's error code or the CLI's name for it, or a list of those.
    `kind` is for an error that the parser has recognised itself. Whatever is left out is looked for in the message.
    Pass only what the CLI itself reports as an error, never the agent's text or a tool's output.
    """
    message = message.strip()[:MAX_MESSAGE_CHARACTERS]
    wait = amount(retry_after_seconds) or _wait_in(message)
    cause = _Cause(kind) if kind else _cause_of(message, status, code, wait) or _Cause(otherwise)
    if cause.kind not in ("rate-limit", "provider"):
        return Failure(cause.kind, message, cause.retryable)
    return Failure(cause.kind, message, cause.retryable and (wait or 0) <= MAX_RETRYABLE_WAIT_SECONDS, wait)


def seconds_until(moment: object) -> float | None:
    """The wait until a limit resets, from its Unix time. None if that is past, or no time."""
    wait = round((amount(moment) or 0) - time.time())
    return wait if wait > 0 else None


def retry_after_in(headers: Mapping[str, str]) -> float | None:
    """`Retry-After` is a number of seconds or a date. OpenAI and Azure add a finer header of their own."""
    from email.utils import parsedate_to_datetime

    with suppress(KeyError, ValueError):
        return float(headers["retry-after-ms"]) / 1000
    with suppress(KeyError, ValueError):
        return float(headers["retry-after"])
    with suppress(KeyError, ValueError, OverflowError):
        return seconds_until(parsedate_to_datetime(headers["retry-after"]).timestamp())
    return None


def is_machine_fault(failure: Failure) -> bool:
    return (failure.kind, failure.retryable) == _MACHINE


def _cause_of(message: str, status: object, code: object, wait: float | None) -> _Cause | None:
    given = _spelling(" ".join(map(str, code)) if isinstance(code, list) else str(code))
    quoted = _spelling(" ".join(map("".join, re.findall(_QUOTED_CODE, message))))
    for codes in (given, quoted):
        for cause, known in _CODES.items():
            if codes & _spelling(known):
                return cause
    if type(status) is not int or status < 400:
        implied = (number for number, known in _STATUS_CODES.items() if (given | quoted) & _spelling(known))
        found = re.search(_STATUS, message)
        status = int(found[1]) if found else next(implied, None)

    def says(*causes: _Cause) -> _Cause | None:
        return next((cause for cause in causes if re.search(f"(?imx){_WORDINGS[cause]}", message)), None)

    if status is None:
        return says(*_WORDINGS)
    if status == 429:  # Gemini calls a limit per minute a quota too, and then says how long to wait.
        return (None if wait else says(_EXHAUSTED)) or _THROTTLED
    if status in (401, 403):
        return says(_EXHAUSTED) or _AUTH
    if status == 402:
        return _EXHAUSTED
    if status >= 500 or status == 408:  # Some local servers answer a prompt that is too long with a 500.
        return says(_TOO_LONG) or _OUTAGE
    return says(_EXHAUSTED, _THROTTLED, _TOO_LONG, _AUTH) or (_TOO_LONG if status == 413 else _REFUSED)


def _spelling(codes: str) -> set[str]:
    return set(codes.replace("_", "").lower().split())


def _wait_in(message: str) -> float | None:
    """The seconds in words such as "Please try again in 1m26.5s"."""
    found = re.search(_WAIT, message)
    parts = re.findall(rf"([\d.]+) ?({'|'.join(_SECONDS_IN)})", found[1].lower()) if found else []
    return sum(float(number) * _SECONDS_IN[unit] for number, unit in parts) or None
