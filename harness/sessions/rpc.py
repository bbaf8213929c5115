"""Matching replies to requests, and JSON-RPC on top of that."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping
from typing import Any

import orjson

from harness.parsers._fields import JsonObject, dicts_in, get_dict, text
from harness.sessions.supervisor import Refused, Supervisor

METHOD_NOT_FOUND = -32601


class Replies:
    def __init__(self, supervisor: Supervisor) -> None:
        self._supervisor = supervisor
        self._numbers = itertools.count(1)
        self._awaited: dict[str, JsonObject | None] = {}

    async def to(self, name: str, send: Callable[[int], object], *, bounded: bool = True) -> JsonObject:
        """Send a request under a new number, and wait for its reply: as long as it takes, if not `bounded`."""
        self._supervisor.check()
        key = str(number := next(self._numbers))
        self._awaited[key] = None
        try:
            send(number)
            with self._supervisor.deadline(name, bounded=bounded):
                await self._supervisor.until(lambda: self._awaited[key] is not None)
            return self._awaited[key] or {}
        finally:
            del self._awaited[key]

    def deliver(self, number: object, reply: JsonObject) -> None:
        """A reply that nobody waits for any more is dropped."""
        if str(number) in self._awaited:
            self._awaited[str(number)] = reply
            self._supervisor.notify()


class JsonRpc:
    """Both sides number their requests from the start, so only `method` tells a request from a reply."""

    def __init__(
        self,
        supervisor: Supervisor,
        send: Callable[[JsonObject], object],
        on_request: Callable[[JsonObject], object],
        on_notification: Callable[[JsonObject], object],
    ) -> None:
        self._replies = Replies(supervisor)
        self._send_frame, self._on_request, self._on_notification = send, on_request, on_notification

    def receive(self, record: JsonObject) -> None:
        if "method" not in record:
            self._replies.deliver(record.get("id"), record)
        elif "id" in record:
            self._on_request(record)
        else:
            self._on_notification(record)

    async def call(self, method: str, params: Mapping[str, Any], *, bounded: bool = True) -> JsonObject:
        """The result of a request. Raises `Refused` for an error."""

        def send(number: int) -> None:
            self._send(id=number, method=method, params=params)

        reply = await self._replies.to(method, send, bounded=bounded)
        if reply.get("error") is not None:
            raise Refused(method, _describe(get_dict(reply, "error")))
        return get_dict(reply, "result")

    async def all_pages(self, method: str, key: str, **params: object) -> list[JsonObject]:
        """The entries under `key` in each page of a list. A cursor that comes again ends it."""
        page, cursors = await self.call(method, params), set()
        entries = dicts_in(page.get(key))
        while (cursor := text(page.get("nextCursor"))) and cursor not in cursors:
            cursors.add(cursor)
            page = await self.call(method, {**params, "cursor": cursor})
            entries += dicts_in(page.get(key))
        return entries

    def notify(self, method: str, params: Mapping[str, Any]) -> None:
        self._send(method=method, params=params)

    def reply(self, request: JsonObject, result: Mapping[str, Any]) -> None:
        self._send(id=request["id"], result=result)

    def decline(self, request: JsonObject) -> None:
        """Say that we have no such method."""
        self._send(id=request["id"], error={"code": METHOD_NOT_FOUND, "message": "harness does not offer this"})

    def _send(self, **fields: object) -> None:
        self._send_frame({"jsonrpc": "2.0", **fields})


def _describe(error: JsonObject) -> str:
    message = text(error.get("message")) or "no reason was given"
    return f"{message} {orjson.dumps(error['data']).decode()}" if error.get("data") else message
