"""A model behind the OpenAI Responses API. One request, streamed, and tried again if that may help."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from dataclasses import astuple

import httpx

from harness.builtin.client import CONNECTION_FAULTS, new_client
from harness.builtin.credentials import Endpoint, find_endpoint
from harness.builtin.errors import AgentError
from harness.builtin.reply import Item, Reply, events_in, object_in, parse_reply, spend_in
from harness.contract.events import Event
from harness.parsers._failures import classify, retry_after_in, seconds_until
from harness.parsers._fields import get_dict, text

Report = Callable[[Event], object]

RETRY_PAUSES_SECONDS = (1, 4, 15)
MAX_WAIT_SECONDS = 300
"""Told to wait longer than this, the agent gives up, and its failure says how long."""
_MAX_SILENCE_SECONDS = 300
_MAX_REPLY_BYTES = 32 << 20
_CLOSING_EVENTS = ("response.completed", "response.incomplete", "response.failed", "error")


def user_message(words: str) -> Item:
    return {"type": "message", "role": "user", "content": [{"type": "input_text", "text": words}]}


class Model:
    """Tells `report` of text as it arrives, of each call's usage, and of retries."""

    def __init__(self, report: Report) -> None:
        self._report = report
        self._http: httpx.Client | None = None
        self._call_ids: set[str] = set()

    def close(self) -> None:
        if self._http:
            self._http.close()

    def next_reply(
        self, name: str, instructions: str, items: list[Item], tools: list[Item], effort: str | None
    ) -> Reply:
        request: Item = {"model": name, "instructions": instructions, "input": items, "tools": tools}
        if effort:
            request["reasoning"] = {"effort": effort}
        if not name.startswith(("gpt-3", "gpt-4")):  # The server stores nothing, so we carry its reasoning for it.
            request["include"] = ["reasoning.encrypted_content"]
        return self._ask(request, stream_text=True)

    def ask_for_json(self, name: str, instructions: str, material: str, schema: Item) -> str:
        """JSON that ought to fit `schema`."""
        form = {"format": {"type": "json_schema", "name": "form", "schema": schema, "strict": True}}
        request = {"model": name, "instructions": instructions, "input": [user_message(material)], "text": form}
        return self._ask(request, stream_text=False).text

    def _ask(self, request: Item, *, stream_text: bool) -> Reply:
        for pause in RETRY_PAUSES_SECONDS:
            try:
                return self._attempt(request, stream_text)
            except AgentError as error:
                wait = max(pause, error.failure.retry_after_seconds or 0)
                if not error.failure.retryable or wait > MAX_WAIT_SECONDS:
                    raise
                self._report(Event("warning", text=f"retrying after {error.failure}", failure=error.failure))
                time.sleep(wait)
        return self._attempt(request, stream_text)

    def _attempt(self, request: Item, stream_text: bool, rejected: Endpoint | None = None) -> Reply:
        endpoint, body = find_endpoint(rejected), request | {"stream": True, "store": False}
        self._http = self._http or new_client(_MAX_SILENCE_SECONDS)
        try:
            with self._http.stream("POST", endpoint.url, json=body, headers=endpoint.headers) as response:
                if response.is_success:
                    return self._receive(response, endpoint, request["model"], stream_text)
                complaint = b"".join(_bounded(response)).decode(errors="replace")
        except CONNECTION_FAULTS as error:
            raise AgentError("provider", f"the connection to {endpoint.url.host} failed: {error}", True) from None
        if response.status_code == 401 and endpoint.is_renewable and rejected is None:
            return self._attempt(request, stream_text, rejected=endpoint)
        refusal = get_dict(object_in(complaint), "error")
        message = f"HTTP {response.status_code}: {endpoint.redact(text(refusal.get('message')) or complaint)}"
        raise _refusal(message, refusal, response)

    def _receive(self, response: httpx.Response, endpoint: Endpoint, name: str, stream_text: bool) -> Reply:
        items: list[Item] = []
        closing: Item = {}
        has_streamed = False
        try:
            for event in events_in(_bounded(response)):
                if event.get("type") == "response.output_text.delta" and stream_text:
                    self._report(Event("text", text=text(event.get("delta")), delta=True))
                    has_streamed = True
                elif event.get("type") == "response.output_item.done":
                    items.append(get_dict(event, "item"))
                elif event.get("type") in _CLOSING_EVENTS:
                    closing = event
                    break
        finally:  # A reply that broke off was paid for too. Its usage is reported as unknown.
            spent = spend_in(get_dict(closing, "response", "usage"))
            self._report(Event("usage", model=name, spend=spent))
        _check_complete(closing, endpoint, response)
        reply = parse_reply(items, self._call_ids, spent.tokens)
        if not (reply.text or reply.calls):
            raise AgentError("provider", "the model's reply was empty", True)
        if stream_text and reply.text and not has_streamed:
            self._report(Event("text", text=reply.text, delta=True))
        return reply


def _bounded(response: httpx.Response) -> Iterator[bytes]:
    size = 0
    for chunk in response.iter_bytes():
        if (size := size + len(chunk)) > _MAX_REPLY_BYTES:
            raise AgentError("limit", f"the model's reply is longer than {_MAX_REPLY_BYTES} bytes")
        yield chunk


def _check_complete(closing: Item, endpoint: Endpoint, response: httpx.Response) -> None:
    match closing.get("type"):
        case None:
            raise AgentError("provider", "the model's reply broke off", True)
        case "response.incomplete":
            reason = get_dict(closing, "response", "incomplete_details").get("reason")
            raise AgentError(
                "agent" if reason == "content_filter" else "limit", f"the model's reply was cut short: {reason}"
            )
        case "response.failed" | "error":
            error = get_dict(closing, "response", "error") or get_dict(closing, "error") or closing
            raise _refusal(endpoint.redact(text(error.get("message")) or "the model failed"), error, response)


def _refusal(message: str, error: Item, response: httpx.Response) -> AgentError:
    failure = classify(
        message,
        status=response.status_code,
        code=text(error.get("code")) or error.get("type"),
        retry_after_seconds=retry_after_in(response.headers) or seconds_until(error.get("resets_at")),
        otherwise="provider",
    )
    return AgentError(*astuple(failure))
