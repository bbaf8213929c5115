"""`calls.jsonl`: each model call of a recorded job, as the endpoint saw it.

A call's lines carry its number, and those of parallel calls interleave:

    request   api, target, and the body as a difference from an earlier call's
    head      the reply's status and headers
    data      a stretch of the reply's body; there may be many
    end       what it spent, or why it failed

Every request repeats the conversation so far. So a body is cut into parts, one for each field or each item of a list,
and a run of parts that an earlier call had too is stored as `[start, length]`.
"""

from __future__ import annotations

import json
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from hashlib import blake2b
from itertools import count
from pathlib import Path
from typing import Any

from harness.contract.checks import check_version, invalid
from harness.contract.data import plain
from harness.contract.failure import Failure
from harness.contract.usage import Spend
from harness.records.journal import read_journal
from harness.records.layout import CALLS
from harness.records.storage import timestamp

FORMAT_VERSION = 1
_CONVERSATIONS = 64
"""How many a CLI may interleave, through its subagents, before one of them is stored whole again."""
_BUFFER_BYTES = 1 << 16
_KEPT_HEADERS = ("content-type", "retry-after", "retry-after-ms")

Json = dict[str, Any]


class CallLog:
    """For one thread. `append` writes an entry, and never fails."""

    def __init__(self, append: Callable[[Json], None]) -> None:
        self.append = append
        self._numbers = count(1)
        self._latest: deque[tuple[int, list[bytes]]] = deque(maxlen=_CONVERSATIONS)

    def begin(self, api: str, target: str, body: Callable[[], Json]) -> LoggedCall:
        """`body` is asked for only later."""
        about = {"time": timestamp(), "api": api, "target": target}
        return LoggedCall(self, next(self._numbers), about, body)

    def difference(self, number: int, body: Json) -> Json:
        """`body`, in terms of the earlier call that has most in common with it."""
        parts = list(_parts(body))
        digests = [blake2b(json.dumps(part).encode(), digest_size=12).digest() for part in parts]
        known = set(digests)
        base = max(self._latest, key=lambda call: len(known.intersection(call[1])), default=None)
        if base and 2 * len(known.intersection(base[1])) > len(base[1]):  # This one continues it.
            self._latest.remove(base)
        self._latest.append((number, digests))
        return {"base": base and base[0], "parts": _copying(base[1] if base else [], digests, parts)}


class LoggedCall:
    """Nothing is written until the reply has ended or grown large, so the log delays no first byte."""

    def __init__(self, log: CallLog, number: int, about: Json, body: Callable[[], Json]) -> None:
        self._log, self._number, self._about = log, number, about
        self._body: Callable[[], Json] | None = body
        self._head: Json | None = None
        self._data = bytearray()

    def head(self, status: int, headers: Mapping[str, str]) -> None:
        self._head = {"status": status, "headers": {name: headers[name] for name in _KEPT_HEADERS if name in headers}}

    def data(self, chunk: bytes) -> None:
        if len(self._data) >= _BUFFER_BYTES:
            self._flush()
        self._data += chunk

    def end(self, spend: Spend | None, failure: Failure | None, *, is_side_call: bool) -> None:
        self._flush()
        self._write("end", time=timestamp(), spend=plain(spend), failure=plain(failure), side_call=is_side_call)

    def _flush(self) -> None:
        if self._body is not None:
            self._write("request", **self._about, **self._log.difference(self._number, self._body()))
        if self._head is not None:
            self._write("head", **self._head)
        if self._data:
            self._write("data", text=self._data.decode(errors="surrogateescape"))
        self._body, self._head, self._data = None, None, bytearray()

    def _write(self, kind: str, **fields: object) -> None:
        self._log.append({"version": FORMAT_VERSION, "call": self._number, "type": kind, **fields})


@dataclass
class StoredCall:
    number: int
    time: str
    """When it began."""
    api: str
    parts: list[Json] = field(repr=False)
    status: int | None = None
    """None if no reply came."""
    headers: Mapping[str, str] = field(default_factory=dict)
    reply: bytearray = field(default_factory=bytearray, repr=False)
    spend: Spend | None = None
    failure: Failure | None = None
    is_side_call: bool = False

    @property
    def request(self) -> Json:
        body: Json = {}
        for part in self.parts:
            if "item" in part:
                body.setdefault(part["field"], []).append(part["item"])
            else:
                body[part["field"]] = part["value"]
        return body


def read_calls(folder: Path) -> list[StoredCall]:
    """In the order in which they began. A job that had no gateway has none."""
    path, calls = folder / CALLS, dict[int, StoredCall]()
    try:
        for entry in read_journal(path):
            check_version(path, entry.get("version"), FORMAT_VERSION)
            _apply(calls, entry)
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        invalid(str(path), f"is damaged: {error!r}")
    return [calls[number] for number in sorted(calls)]


def _apply(calls: dict[int, StoredCall], entry: Json) -> None:
    number = entry["call"]
    if entry["type"] == "request":
        base = calls[entry["base"]].parts if entry["base"] else []
        runs = (base[each[0] : each[0] + each[1]] if isinstance(each, list) else [each] for each in entry["parts"])
        parts = [part for run in runs for part in run]
        calls[number] = StoredCall(number, entry["time"], entry["api"], parts)
    elif entry["type"] == "head":
        calls[number].status, calls[number].headers = entry["status"], entry["headers"]
    elif entry["type"] == "data":
        calls[number].reply += entry["text"].encode(errors="surrogateescape")
    elif entry["type"] == "end":
        call = calls[number]
        call.spend, call.is_side_call = entry["spend"] and Spend(**entry["spend"]), entry["side_call"]
        call.failure = entry["failure"] and Failure(**entry["failure"])


def _parts(body: Json) -> Iterator[Json]:
    for name, value in body.items():
        if isinstance(value, list) and value:
            yield from ({"field": name, "item": item} for item in value)
        else:
            yield {"field": name, "value": value}


def _copying(base: Sequence[bytes], digests: Iterable[bytes], parts: Iterable[Json]) -> list[Any]:
    first_place = {digest: place for place, digest in reversed(list(enumerate(base)))}
    stored: list[Any] = []
    for digest, part in zip(digests, parts, strict=True):
        run = stored[-1] if stored and isinstance(stored[-1], list) else None
        if run and sum(run) < len(base) and base[sum(run)] == digest:
            run[1] += 1
        else:
            stored.append([first_place[digest], 1] if digest in first_place else part)
    return stored
