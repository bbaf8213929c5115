"""JSON as it is on the wire, and what happens when it is not of the API's shape."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import orjson

Json = dict[str, Any]

MAX_BODY_BYTES = 64 * 2**20
"""The limit on a request, a whole reply, or a stream that has to be held. Twice what the Anthropic API takes."""
SHAPE_ERRORS = (AttributeError, LookupError, RecursionError, TypeError, ValueError)
"""What code raises when it assumes a shape that a document does not have."""


class BadRequest(Exception):
    """A request that cannot be understood, and the HTTP status that says why."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


@contextmanager
def refusing_malformed(part: str) -> Iterator[None]:
    """Lets the code inside assume that `part` of a request has its API's shape: if not, that is a 400."""
    try:
        yield
    except SHAPE_ERRORS as error:
        raise BadRequest(400, f"Cannot read the request's {part}: {describe(error)}.") from error


def parse_body(body: bytes, decoder: Callable[[bytes], Any] | None = None) -> Json:
    if len(body) > MAX_BODY_BYTES:
        raise BadRequest(413, f"The request body is over the limit of {MAX_BODY_BYTES // 2**20} MiB.")
    with refusing_malformed("body as JSON"):
        request = (decoder or decode)(body)
    if not isinstance(request, dict):
        raise BadRequest(400, "The request body must be a JSON object.")
    return request


def describe(error: Exception) -> str:
    """One of `SHAPE_ERRORS`, in words."""
    if isinstance(error, RecursionError):
        return "it is nested too deeply"
    return f"{error!s:.200} is missing" if isinstance(error, KeyError) else f"{error!s:.200}"


def decode(data: bytes) -> Any:
    """Raises `ValueError` or `RecursionError` for what is not JSON.

    Bytes that are no UTF-8 are replaced, as is half a surrogate pair: JavaScript cuts strings inside characters.
    """
    try:
        return orjson.loads(data)
    except orjson.JSONDecodeError:
        loose = json.loads(data.decode("utf-8-sig", errors="replace"))
        return orjson.loads(json.dumps(loose, ensure_ascii=False).encode(errors="replace"))


def encode(document: object) -> bytes:
    try:
        return orjson.dumps(document)
    except orjson.JSONEncodeError:  # Over 255 levels deep, or with half a surrogate pair.
        return json.dumps(document).encode()


def object_in(text: str) -> Json | None:
    """The JSON object that `text` is, if it is one."""
    try:
        value = decode(text.encode(errors="replace"))
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def string(value: object) -> str:
    """A member that is a string, null or absent. Raises `TypeError` for anything else."""
    if isinstance(value, str | None):
        return value or ""
    raise TypeError(f"expected a string, not {type(value).__name__}")


def objects(value: object) -> list[Json]:
    """A member that is a list of objects, null or absent. Raises `TypeError` for anything else."""
    if value is None:
        return []
    if isinstance(value, list) and all(isinstance(item, dict) for item in value):
        return value
    raise TypeError("expected a list of objects")
