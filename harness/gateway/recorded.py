"""A recorded run's replies, served again.

Requests never repeat exactly, since they hold ids, times and paths. So a request gets the next unserved reply of its
own conversation, which is known by its tools and by how it opens. The replay has diverged at the first call where
what the agent's tools returned differs from the record in anything but those, or where either has no further call.
"""

from __future__ import annotations

import operator
import os
import re
import tempfile
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager
from itertools import takewhile, zip_longest
from typing import Any, NamedTuple

from harness.contract.script import HttpError
from harness.model_apis import Api, estimate_tokens
from harness.model_apis.documents import decode, encode
from harness.model_server.upstream import Upstream, UpstreamError, UpstreamReply, UpstreamRequest, at_once
from harness.records.calls import StoredCall

_VOLATILE = re.compile(
    r"""(?ix)
    [0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12} | \b(?=[a-f]*\d)[0-9a-f]{12,}\b
    | \b(?=[a-f]*\d)(?=\d*[a-f])[0-9a-f]{7,11}\b  # A commit's short id.
    | \b(?:(?:mon|tue|wed|thu|fri|sat|sun)\ )?(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)\ +\d\d?\b
    | \d{4}-\d\d-\d\d(?:[T\ ]\d\d[:-]\d\d\S*)? | \b\d\d?:\d\d(?::\d\d(?:\.\d+)?)?\b
    | \b\d+(?:\.\d+)?\ ?(?:ms|s|secs?|seconds?)\b | 127\.0\.0\.1:\d+
    | \b(?:pid|pgid|token.count|(?:agent|chunk|session|shell|task|with).?id|duration\w*|wall.time\w*)\W{1,4}[\w.-]+
    """
)
_IN_A_CONVERSATION = r"/conversations/[\w-]+/[0-9a-f]{16}/history"
_VOLATILE_FIELDS = ("id", "call_id", "tool_call_id", "tool_use_id", "cache_control", "type")
_OF_THE_MODEL = ("assistant", "model", "function_call", "custom_tool_call", "reasoning")
_CUT = re.compile(r"(?i)\btruncated\b")
_END_CHARACTERS = 2000
_QUOTED_CHARACTERS = 80


class Divergence(NamedTuple):
    call: int
    reason: str


class RecordedModel(Upstream):
    def __init__(self, calls: Sequence[StoredCall], workdirs: Sequence[str]) -> None:
        """`workdirs` are the record's and the replay's."""
        self._workdirs = sorted(workdirs, key=len, reverse=True)
        # A CLI saves a long output under a random name, in a temporary folder or with its history.
        temporary = "|".join(re.escape(spell(tempfile.gettempdir())) for spell in (str, os.path.realpath))
        self._passing_path = re.compile(rf"(?<![\w./-])(?:/tmp|{temporary}|/[\w./-]*{_IN_A_CONVERSATION})/\S+")
        # There is no point in waiting through the provider's bad moments again.
        mended = max((call.number for call in calls if not call.failure), default=0)
        self._unserved = [
            call for call in calls if not (call.failure and call.failure.retryable and call.number < mended)
        ]
        self._last_number = len(calls)
        self._conversations: dict[int, tuple[set[str], str]] = {}
        self._divergence: Divergence | None = None

    def divergence(self) -> Divergence | None:
        """Once the replay has ended."""
        unasked = (call.number for call in self._unserved if not call.is_side_call and call.status is not None)
        number = next(unasked, None)
        return self._divergence or (Divergence(number, "the CLI did not make this call") if number else None)

    @asynccontextmanager
    async def post(self, request: UpstreamRequest) -> AsyncIterator[UpstreamReply]:
        api, body = request.api, decode(request.body)
        if not api.call_path.search(request.target.partition("?")[0]):
            yield _json_reply(200, api.token_count(estimate_tokens(request.body)))
        elif (call := self._take(api, body)) is None:
            if api.tools(body):
                self._diverge(self._last_number + 1, "the CLI made a call that the record does not have")
            yield _json_reply(400, api.error(HttpError(400, "The record has no reply to this call.")))
        elif call.status is None:
            raise UpstreamError(call.failure.message if call.failure else "the recorded call got no reply")
        else:
            yield UpstreamReply(call.status, call.headers, at_once([bytes(call.reply)]))

    def _take(self, api: Api, body: dict[str, Any]) -> StoredCall | None:
        tools, opening = self._conversation(api, body)

        def of(call: StoredCall) -> tuple[set[str], str]:
            if call.number not in self._conversations:
                self._conversations[call.number] = self._conversation(api, call.request)
            return self._conversations[call.number]

        def distance(call: StoredCall) -> tuple[bool, bool, int]:
            return of(call)[0] != tools, of(call)[1] != opening, call.number

        alike = (call for call in self._unserved if call.api == api.name and bool(of(call)[0]) == bool(tools))
        if (found := min(alike, key=distance, default=None)) is not None:
            self._unserved.remove(found)
            if not found.is_side_call and (difference := self._difference(api, found.request, body)):
                self._diverge(found.number, difference)
        return found

    def _conversation(self, api: Api, body: dict[str, Any]) -> tuple[set[str], str]:
        """Its tools, and all that comes before the model first speaks."""
        opening = takewhile(lambda item: not _is_the_models(item), api.conversation(body))
        return set(api.tools(body)), self._gist(list(opening))

    def _difference(self, api: Api, recorded: dict[str, Any], now: dict[str, Any]) -> str | None:
        for old, new in zip_longest(self._news(api, recorded), self._news(api, now), fillvalue=""):
            if old != new:
                same = sum(1 for _ in takewhile(bool, map(operator.eq, old, new)))
                start = max(0, same - _QUOTED_CHARACTERS // 2)
                old, new = (text[start : start + _QUOTED_CHARACTERS] for text in (old, new))
                return f"the record has {old!r}, and the replay {new!r}"
        return None

    def _news(self, api: Api, body: dict[str, Any]) -> list[str]:
        """What has come since the model last spoke. Of the first call that is nothing: it holds only the setting."""
        items = api.conversation(body)
        news = list(takewhile(lambda item: not _is_the_models(item), reversed(items)))
        return [self._gist(item) for item in reversed(news)] if len(news) < len(items) else []

    def _gist(self, value: object) -> str:
        text = "\n".join(_leaves(value))
        for workdir in self._workdirs:
            text = text.replace(workdir, "WORKDIR")
        return _without_cut(_VOLATILE.sub("…", self._passing_path.sub("…", text)))

    def _diverge(self, call: int, reason: str) -> None:
        self._divergence = self._divergence or Divergence(call, reason)


def _without_cut(text: str) -> str:
    """Only the ends of an output whose middle the CLI cut out. The length of a path can move that cut."""
    if _CUT.search(text[_END_CHARACTERS:-_END_CHARACTERS]):
        return f"{text[:_END_CHARACTERS]}…{text[-_END_CHARACTERS:]}"
    return text


def _is_the_models(item: object) -> bool:
    return isinstance(item, dict) and (item.get("role") or item.get("type")) in _OF_THE_MODEL


def _leaves(value: object) -> Iterator[str]:
    if isinstance(value, dict):
        value = [member for name, member in value.items() if name not in _VOLATILE_FIELDS]
    if isinstance(value, list):
        for item in value:
            yield from _leaves(item)
    else:
        yield str(value)


def _json_reply(status: int, document: object) -> UpstreamReply:
    return UpstreamReply(status, {"content-type": "application/json"}, at_once([encode(document)]))
