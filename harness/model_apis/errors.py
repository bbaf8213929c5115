"""Reading an error, in whichever shape a server gives it."""

from __future__ import annotations

from harness.contract.script import HttpError
from harness.model_apis.documents import SHAPE_ERRORS, Json, decode, encode
from harness.parsers._failures import MAX_MESSAGE_CHARACTERS, classify
from harness.parsers._fields import get_dict, text

_STATUSES = {"auth": 401, "rate-limit": 429, "limit": 400}
_STANDARD_MEMBERS = ("message", "type", "code", "status", "param")


def read_error(document: Json, status: int | None = None) -> HttpError:
    """With no `status`, the error came within a reply, and gets the status that it would have had by itself."""
    error = get_dict(document, "error") or document
    messages = (error.get("message"), document.get("error"), document.get("detail"))
    message = next(filter(None, map(text, messages)), None) or encode(document).decode()
    if cause := text(get_dict(error, "metadata").get("raw")):  # OpenRouter's own message says only who failed.
        message = f"{message}: {cause}"
    code = text(error.get("code")) or text(error.get("status")) or text(error.get("type"))
    details = {name: value for name, value in get_dict(document, "error").items() if name not in _STANDARD_MEMBERS}
    return HttpError(
        status or _implied_status(error.get("code"), message, code),
        message[:MAX_MESSAGE_CHARACTERS],
        code,
        details=details,
        in_stream=status is None,
    )


def read_error_body(status: int, body: bytes) -> tuple[HttpError, bool]:
    """The error in a response with that status, and whether it was JSON, as a proxy's page is not."""
    try:
        document = decode(body)
        return read_error(document[0] if isinstance(document, list) else document, status), True
    except SHAPE_ERRORS:
        page = " ".join(body[:MAX_MESSAGE_CHARACTERS].decode(errors="replace").split())
        return HttpError(status, f"The endpoint answered with status {status}. {page}".rstrip()), False


def is_overflow(error: HttpError) -> bool:
    """Whether the conversation is too long for the model."""
    return classify(error.message, status=error.status, code=error.code).kind == "limit"


def _implied_status(number: object, message: str, code: str | None) -> int:
    if type(number) is int and 400 <= number <= 599:
        return number
    failure = classify(message, code=code)
    is_refusal = failure.kind == "provider" and not failure.retryable
    return _STATUSES.get(failure.kind, 400 if is_refusal else 500)
