"""What there is to know of an API, apart from how to translate its requests."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar
from urllib.parse import parse_qs

from harness.contract.endpoint import ModelApi
from harness.contract.script import HttpError
from harness.model_apis.documents import BadRequest, Json
from harness.model_apis.reader import Reader
from harness.model_apis.writer import Form, Writer
from harness.parsers._fields import dicts_in

_KEY_HEADERS = ("x-api-key", "x-goog-api-key", "api-key")


@dataclass(frozen=True)
class Overrides:
    """What the gateway changes in every request. None leaves the client's choice."""

    model: str | None = None
    max_output_tokens: int | None = None
    """An upper bound, and the value where the client gives none."""
    temperature: float | None = None
    omit: frozenset[str] = frozenset()
    """Settings to leave out of a translated request: those that were an earlier `Exchange.refused_setting`."""

    def output_limit(self, asked: int | None) -> int | None:
        return min((limit for limit in (asked, self.max_output_tokens) if limit is not None), default=None)


class Api(ABC):
    """One wire format, with no state and no I/O.

    A path is percent-decoded and has no query. It is matched by its end, so any prefix works. The names of headers are
    in lower case. Given a body of another shape, a method raises one of `SHAPE_ERRORS`, unless it says otherwise.
    """

    name: ClassVar[ModelApi]
    call_path: ClassVar[re.Pattern[str]]
    count_path: ClassVar[re.Pattern[str] | None] = None
    reader: ClassVar[type[Reader]]
    writer: ClassVar[type[Writer]]
    call_id_prefix: ClassVar[str] = "call_"
    reports_cache_write: ClassVar[bool] = True
    _conversation_member: ClassVar[str] = "messages"
    _output_limit_member: ClassVar[str] = "max_tokens"
    _forwarded_headers: ClassVar[tuple[str, ...]] = ()

    def key_in(self, headers: Mapping[str, str], query: str) -> str | None:
        """The key that a client sent, in the way of any API: CLIs mix them."""
        scheme, _, token = headers.get("authorization", "").partition(" ")
        bearer = token.strip() if scheme.lower() == "bearer" else None
        return next(filter(None, (bearer, *map(headers.get, _KEY_HEADERS), *parse_qs(query).get("key", ()))), None)

    def forwarded_headers(self, client_headers: Mapping[str, str]) -> dict[str, str]:
        """The client's headers that an endpoint of this same API needs. None holds a credential or an account."""
        return {name: client_headers[name] for name in self._forwarded_headers if name in client_headers}

    def model(self, path: str, body: Json) -> str:
        """Raises `BadRequest` if the request names none."""
        if not isinstance(model := body.get("model"), str):
            raise BadRequest(400, "The request must name a model.")
        return model

    def form(self, path: str, query: str, body: Json) -> Form:
        return "events" if body.get("stream") else "whole"

    def conversation(self, body: Json) -> list[Json]:
        """The request's messages, items or contents, in order. Never raises: what is no object is left out."""
        return dicts_in(body.get(self._conversation_member))

    def overridden(self, body: Json, overrides: Overrides) -> Json:
        """The request with `overrides` applied. `body` itself is not changed."""
        changes: Json = {"model": overrides.model, "temperature": overrides.temperature}
        if overrides.max_output_tokens is not None:
            changes |= {name: overrides.output_limit(body.get(name)) for name in self._output_limits(body, overrides)}
        return body | {name: value for name, value in changes.items() if value is not None}

    def token_count(self, tokens: int) -> Json:
        return {"input_tokens": tokens}

    def adopt_error(self, error: HttpError) -> HttpError:
        """A Chat server's error, as this API would have given it. Its codes mean nothing here."""
        return HttpError(error.status, error.message)

    def adopt_overflow(self, error: HttpError) -> HttpError:
        """A Chat server's error for too long a conversation, in the words by which this API's clients know one."""
        return error

    @abstractmethod
    def key_headers(self, key: str) -> dict[str, str]:
        """How this API's SDK sends a key."""

    @abstractmethod
    def target(self, model: str, form: Form, query: str, *, is_call: bool) -> str:
        """The path and query of a call or a token count, below the base URL that this API's SDK takes."""

    @abstractmethod
    def tools(self, body: Json) -> dict[str, Json | None]:
        """The tools on offer by name, each with the schema of its arguments if it has one."""

    @abstractmethod
    def answer_schema(self, body: Json) -> Json | None:
        """The schema that the answer must fit: empty for any JSON, None for plain text."""

    @abstractmethod
    def error(self, error: HttpError) -> Json: ...

    @abstractmethod
    def model_card(self, name: str) -> Json: ...

    @abstractmethod
    def model_list(self, name: str) -> Json:
        """A list of just that model."""

    def _output_limits(self, body: Json, overrides: Overrides) -> list[str]:
        return [self._output_limit_member]
