"""One call through the gateway: the client's request in, the endpoint's reply out.

    Exchange(...)  ->  begin(status, headers)  ->  feed(chunk) ...  ->  end()

Whatever the endpoint sends is read into pieces, which add up to `reply`. If both sides speak one API, the client gets
the endpoint's own bytes. Otherwise it gets what its API's writer makes of the pieces.

`begin` decides whether the reply is streamed: only if the endpoint sends events and the client takes them. Then the
head is known at once, each event is passed on as soon as it is whole, and a failure becomes a last event. Any other
reply is held until it is over, so that a failure gets a status of its own.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace

from harness.contract.script import HttpError
from harness.model_apis.api import Api, Overrides
from harness.model_apis.documents import (
    MAX_BODY_BYTES,
    SHAPE_ERRORS,
    BadRequest,
    Json,
    decode,
    describe,
    encode,
    parse_body,
    refusing_malformed,
)
from harness.model_apis.errors import is_overflow, read_error_body
from harness.model_apis.events import Event, EventSplitter
from harness.model_apis.openai_chat import OpenAIChat, asks_for_usage
from harness.model_apis.pieces import Piece, Start
from harness.model_apis.reply import Reply
from harness.model_apis.to_chat import Translation, translate

Head = tuple[int, dict[str, str]]

_JSON, _EVENTS = "application/json", "text/event-stream"
_KEPT_HEADERS = re.compile(r"retry-after(-ms)?|x-should-retry|(x-)?request-id|(x-|anthropic-)?ratelimit.*")
_NO_SUCH_ROUTE = (404, 405, 501)
_BYTES_PER_TOKEN = 4
_TOKENS_PER_IMAGE = 1500
_BASE64_STRING = re.compile(rb'"(?:data:[^",]{1,100},)?[\w+/=-]{4000,}+"')


def estimate_tokens(body: bytes) -> int:
    """Roughly the input tokens of a request, with no tokenizer."""
    text, images = _BASE64_STRING.subn(b"", body)
    return len(text) // _BYTES_PER_TOKEN + images * _TOKENS_PER_IMAGE + 1


def _is_only_usage(chunk: Json) -> bool:
    return bool(chunk.get("usage")) and not (chunk.get("choices") or chunk.get("error"))


class Exchange:
    """Only making one can fail, with `BadRequest`. `path` is percent-decoded, and `body` decompressed.

    Send `upstream_body` to `upstream_target`, unless there is a `local_answer`. Give the endpoint's answer to `begin`,
    `feed` and `end`. Send the client `head` as soon as it is set, and then whatever they return. Any of the three may
    set it, `end` at the latest, and none returns bytes before. `reply` is never behind the bytes returned.
    """

    def __init__(self, client: Api, upstream: Api, path: str, query: str, body: bytes, overrides: Overrides) -> None:
        self._client = client
        self._is_same_api = client.name == upstream.name
        if not self._is_same_api and not isinstance(upstream, OpenAIChat):
            raise BadRequest(
                400,
                f"This agent speaks {client.name}, which cannot be translated to {upstream.name}. Give the "
                f"provider's openai-chat address as the endpoint, or put a proxy that serves {client.name} before it.",
            )
        self.request = parse_body(body)
        """The client's body."""
        self.model = overrides.model or client.model(path, self.request)
        """The model that the endpoint is asked for."""
        self.is_call = bool(client.call_path.search(path))
        """False for a token count, which costs nothing and leaves `reply` empty."""
        self._estimate = None if self.is_call else client.token_count(estimate_tokens(body))
        self.local_answer: Json | None = None if self._is_same_api else self._estimate
        """The answer to a token count, if the endpoint's API has none."""
        self.warnings: list[str] = []
        """What could not be carried over. The same loss always has the same words."""
        self.reply = Reply()
        self.head: Head | None = None
        """The status and headers for the client."""
        self.is_over = False
        """The reply has ended or failed, so `reply` is final."""
        self.is_aborted = False
        """The reply was found malformed or too large. The rest is ignored, so hang up and call `end`."""
        self.refused_setting: str | None = None
        """Set by `end` if the endpoint refused a setting that the call can do without. To spare the client that error,
        make the call again with the setting added to `Overrides.omit`. An omitted setting is never named again."""

        self._form = client.form(path, query, self.request)
        self._translation: Translation | None = None
        with refusing_malformed("tools"):
            client.tools(self.request)
        with refusing_malformed("body"):
            self.upstream_body = self._body_for(upstream, body, overrides)
        self.upstream_target = upstream.target(self.model, self._form, query, is_call=self.is_call)
        """The path and query to append to the endpoint's base URL."""

        self._hides_usage = isinstance(client, OpenAIChat) and not asks_for_usage(self.request)
        self._reader, self._writer = upstream.reader(), client.writer(self.request, self._form)
        self._status = 0
        self._headers: dict[str, str] = {}
        self._events: EventSplitter | None = None
        self._held = bytearray()
        self._output = bytearray()

    def begin(self, status: int, headers: Mapping[str, str]) -> Head | None:
        """Take the endpoint's status and headers, with names in lower case. Returns `head`."""
        self._status = status
        self._headers = {name: value for name, value in headers.items() if _KEPT_HEADERS.fullmatch(name)}
        kind = headers.get("content-type", "").lower()
        is_unlabelled_stream = self._form == "events" and "json" not in kind and "html" not in kind
        if status // 100 == 2 and self.is_call and (_EVENTS in kind or is_unlabelled_stream):
            self._events = EventSplitter()
            if self._is_same_api:  # The client gets these events, whatever it asked for.
                self._writer = self._client.writer(self.request, "events")
            if self._is_same_api or self._form == "events":
                self._set_head(200, _EVENTS)
        return self.head

    def feed(self, chunk: bytes) -> bytes:
        """Take more of the endpoint's body, decompressed. Returns the bytes to send now."""
        if not self.is_aborted:
            with self._failing_if_malformed():
                if self._events:
                    for event in self._events.feed(chunk):
                        self._take_event(event)
                else:
                    self._hold(chunk)
        return self._drain()

    def end(self, broken: str | None = None) -> bytes:
        """Take the end of the body, or the reason why it broke off, even before `begin`. Returns the last bytes.

        A reply that is malformed or unfinished becomes an error in the client's API.
        """
        if not self.is_aborted:
            with self._failing_if_malformed():
                if self._events:
                    self._end_events(self._events.flush(), broken)
                elif self._status >= 300:
                    self._end_error()
                elif broken or not self._status:
                    self._cut_off(broken)
                else:
                    self._end_whole()
        return self._drain()

    def _body_for(self, upstream: Api, body: bytes, overrides: Overrides) -> bytes:
        if self.local_answer:
            return b""
        if not self._is_same_api:
            self._translation = translate(self._client, self.request, self.model, body)
            self.warnings = self._translation.warnings
            chat_request = self._translation.finish(overrides) | {"stream": self._form == "events"}
            return encode(upstream.overridden(chat_request, overrides))
        changed = upstream.overridden(self.request, overrides if self.is_call else Overrides(overrides.model))
        return body if changed == self.request else encode(changed)

    def _hold(self, chunk: bytes) -> None:
        if len(self._held) + len(chunk) > MAX_BODY_BYTES:
            raise ValueError(f"it is over the limit of {MAX_BODY_BYTES // 2**20} MiB")
        self._held += chunk

    def _take_event(self, event: Event) -> None:
        is_hidden = False
        for data in filter(None, map(bytes.strip, () if self.is_over else event.data)):
            if data == b"[DONE]":
                self._take(self._reader.read_done())
                if not self._reader.may_end:
                    self._cut_off(None)
            else:
                self._take(self._reader.read(document := decode(data)))
                is_hidden = self._hides_usage and _is_only_usage(document)
            if self._reader.has_ended:
                self._finish()
        if self._is_same_api and not is_hidden and not self.is_aborted:
            self._output += event.raw

    def _take(self, pieces: Iterable[Piece]) -> None:
        for piece in pieces:
            if isinstance(piece, HttpError):
                self._fail(piece, is_relayed=self._is_same_api)
                return
            if self._translation:
                restored = self._translation.restore(piece)
                self.reply.add(piece if isinstance(piece, Start) else restored)  # It keeps the endpoint's own id.
                self._output += self._writer.write(restored)
            else:
                self.reply.add(piece)

    def _end_events(self, rest: Event, broken: str | None) -> None:
        before_rest = len(self._output)
        try:
            self._take_event(rest)
            is_unfinished = bool(rest.raw.strip()) and not rest.data
        except SHAPE_ERRORS:
            is_unfinished = True
        broken = broken or ("its last event is unfinished." if is_unfinished else None)
        if self.is_over or (self._reader.may_end and (self.reply.is_complete or not broken)):
            self._finish()
            return
        if self._is_same_api:
            del self._output[before_rest:]  # With no blank line after it, it would swallow our error.
        self._cut_off(broken)

    def _end_whole(self) -> None:
        body = bytes(self._held)
        if self.is_call and body.lstrip().startswith((b"data:", b"event:", b":")):  # A stream, labelled as JSON.
            self.begin(self._status, self._headers | {"content-type": _EVENTS})
            self._output = bytearray(self.feed(body) + self.end())
            return
        document = decode(body)
        if self.is_call:
            for each in document if isinstance(document, list) else [document]:
                self._take(() if self.is_over else self._reader.read(each))
            if not self._reader.may_end and not self.is_over:
                raise ValueError(f"it is not a finished reply: {body[:200].decode(errors='replace')}")
        if self._is_same_api:
            self._set_head(self._status, _JSON)
            self._output += body
        self._finish()

    def _end_error(self) -> None:
        if self._estimate and self._status in _NO_SUCH_ROUTE:
            self._set_head(200, _JSON)
            self._output += encode(self._estimate)
        elif self._status < 400:
            self._abort(f"The endpoint answered with a redirect ({self._status}), which is not followed.")
        else:
            error, is_json = read_error_body(self._status, bytes(self._held))
            if self._status in _NO_SUCH_ROUTE and "model" not in error.message.lower():
                hint = f"(Is the endpoint's `url` its base address, which has {self.upstream_target} below it?)"
                error = replace(error, message=f"{error.message} {hint}")
            self.refused_setting = self._translation.setting_refused_by(error) if self._translation else None
            self._fail(error, is_relayed=self._is_same_api and is_json)
            if self.head is None:
                self._set_head(self._status, _JSON)
                self._output += self._held

    def _finish(self) -> None:
        if self._translation and not self.is_over:
            self._output += self._writer.finish()
            self._set_head(200, _EVENTS if self._form == "events" else _JSON)
        self.is_over = True

    def _cut_off(self, reason: str | None) -> None:
        what = "The endpoint's reply was cut off" if self._status else "The endpoint did not answer"
        self._abort(f"{what}: {reason}" if reason else f"{what}.")

    @contextmanager
    def _failing_if_malformed(self) -> Iterator[None]:
        try:
            yield
        except SHAPE_ERRORS as error:
            self._abort(f"The endpoint's reply is malformed: {describe(error)}.")

    def _abort(self, message: str) -> None:
        self.reply.is_broken = self._status // 100 == 2 and not self.is_over
        self._fail(HttpError(502, message), is_relayed=False)
        self.is_aborted = True

    def _fail(self, error: HttpError, *, is_relayed: bool) -> None:
        """Unless the endpoint's own bytes are relayed, tell the client in its API."""
        if self.is_over:
            return
        self.is_over = True
        self.reply.add(replace(error, headers=self._headers))
        if is_relayed:
            return
        if self._translation:
            error = self._client.adopt_overflow(error) if is_overflow(error) else self._client.adopt_error(error)
        if self.head is None:
            self._output.clear()
            self._writer = self._client.writer(self.request, self._form)
            if not (error.in_stream and self._form == "events"):
                self._set_head(error.status, _JSON)
                self._output += encode(self._client.error(error))
                return
            self._set_head(200, _EVENTS)
        elif self._is_same_api and self.reply.id:
            self._writer.write(Start(self.reply.id, self.model))  # The client has had the endpoint's own opening.
        self._output += self._writer.fail(error)

    def _set_head(self, status: int, content_type: str) -> None:
        self.head = self.head or (status, self._headers | {"content-type": content_type})

    def _drain(self) -> bytes:
        output, self._output = bytes(self._output), bytearray()
        return output
