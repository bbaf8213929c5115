"""The errors of litellm, through which several CLIs reach their models."""

from __future__ import annotations

import re

from harness.contract.failure import Failure
from harness.parsers._failures import classify

# Its messages give the name of an exception, and seldom the HTTP status behind it.
_STATUSES = {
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


def litellm_failure(message: str) -> Failure:
    names = re.findall(r"\blitellm\.(\w+):", message)
    if "ContextWindowExceededError" in names:
        return Failure("limit", classify(message).message)
    return classify(message, status=_STATUSES.get(names[0]) if names else None)
