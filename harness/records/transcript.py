"""A run's events as whole messages, for whoever reads them afterwards."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

_PASSED_OVER = ("other", "usage")


def whole_messages(events: Iterable[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """Stored events, with the pieces of each streamed message joined, and without `other` and `usage`."""
    pieces: list[dict[str, Any]] = []
    for event in events:
        if event["kind"] in _PASSED_OVER:
            continue
        if pieces and not (event.get("delta") and _speaker(event) == _speaker(pieces[0])):
            yield _joined(pieces)
            pieces = []
        if event.get("delta"):
            pieces.append(event | {"raw": None})
        else:
            yield event
    if pieces:
        yield _joined(pieces)


def _speaker(event: dict[str, Any]) -> tuple[str, str | None]:
    return event["kind"], event["subagent"]


def _joined(pieces: list[dict[str, Any]]) -> dict[str, Any]:
    return pieces[0] | {"text": "".join(piece["text"] for piece in pieces), "delta": False}
