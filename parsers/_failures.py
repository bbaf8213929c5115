"""Sorting a CLI's complaint into a kind of failure."""

from __future__ import annotations

import re

from harness.contract.failure import Failure, FailureKind

MAX_MESSAGE_CHARACTERS = 2000

# A bare number could be anything, such as a line in a stack trace. It is a status only in these settings.
_STATUS = r"""(?mx)
    (?: (?i: \b(?:status|status_?code|http|code|error) ) ["':=\ \[(]{1,4}
      | ^\W{0,3} (?= 401 | 403 | 429 | \d+\ (?:[{A-Z]|status) )
    ) ([45]\d\d) \b (?! [.,:/-]\d )
"""
# Several CLIs reach their models through litellm, whose messages name an exception and seldom its HTTP status.
_LITELLM_STATUSES = {
    "AuthenticationError": 401,
    "PermissionDeniedError": 403,
    "NotFoundError": 404,
    "Timeout": 408,
    "RateLimitError": 429,
    "InternalServerError": 500,
    "APIConnectionError": 502,
    "BadGatewayError": 502,
    "ServiceUnavailableError": 503,
    "BadRequestError": 400,
}
_WORDINGS: tuple[tuple[FailureKind, str], ...] = (
    (
        "auth",
        r"unauthori[sz]ed|unauthenticated|authentication[ _]?(?:error|failed|required)|auth_error|not logged in"
        r"|(?:invalid|incorrect|missing|no)[ _-](?:x-)?api[ _-]?key|api key not valid",
    ),
    ("rate-limit", r"rate[ _-]?limit|too many requests|resource[ _]exhausted"),
    (
        "provider",
        r"overloaded|service unavailable|internal server error|bad gateway|econnrefused|econnreset"
        r"|connection (?:error|refused|reset)|fetch failed|(?:unable to|cannot) connect|stream disconnected",
    ),
)


def classify(
    message: str, *, status: object = None, kind: FailureKind | None = None, otherwise: FailureKind = "agent"
) -> Failure:
    """The failure that an error describes: of `kind` if the CLI says so, else by its HTTP status or its wording.

    Pass only what the CLI itself reports as an error, never the agent's text or a tool's output.
    """
    exceptions = re.findall(r"\blitellm\.(\w+):", message)
    message = message.strip()[:MAX_MESSAGE_CHARACTERS]
    if kind := "limit" if "ContextWindowExceededError" in exceptions else kind:
        return Failure(kind, message, retryable=kind == "rate-limit")
    status = status or (_LITELLM_STATUSES.get(exceptions[0]) if exceptions else None)
    if type(status) is not int or status < 400:
        found = re.search(_STATUS, message)
        status = int(found[1]) if found else None
    if status in (401, 403):
        return Failure("auth", message)
    if status == 429:
        return Failure("rate-limit", message, retryable=True)
    if status is not None and (status >= 500 or status == 408):
        return Failure("provider", message, retryable=True)
    for kind, wording in _WORDINGS:
        if re.search(wording, message, re.IGNORECASE):
            return Failure(kind, message, retryable=kind != "auth")
    is_providers = status is not None or "invalid_request_error" in message  # Some CLIs drop the status of a 400.
    return Failure("provider" if is_providers else otherwise, message)
