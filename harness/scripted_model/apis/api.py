"""What the server needs to know of an API."""

from __future__ import annotations

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from typing import ClassVar

from harness.contract.script import HttpError
from harness.scripted_model.exchange import ApiName, Json, Reply, Request

LISTED_MODEL = "scripted"


class Api(ABC):
    """One wire format, with no state and no I/O. Paths are matched by their end, so any prefix works."""

    name: ClassVar[ApiName]
    call_path: ClassVar[re.Pattern[str]]
    count_path: ClassVar[re.Pattern[str] | None] = None
    reports_cache_write: ClassVar[bool] = True

    def model(self, path: str, body: Json) -> object:
        return body.get("model")

    def is_stream(self, path: str, body: Json) -> bool:
        return bool(body.get("stream"))

    def streams_as_array(self, query: Mapping[str, list[str]]) -> bool:
        """Whether the events go in one JSON array instead of server-sent events."""
        return False

    def frames(self, events: Iterable[Json]) -> Iterator[str]:
        """The events as server-sent events, named for their type if they have one."""
        for event in events:
            name = f"event: {event['type']}\n" if "type" in event else ""
            yield f"{name}data: {json.dumps(event)}\n\n"

    def error_events(self, error: HttpError) -> Iterator[Json]:
        """A stream that fails."""
        yield self.error(error)

    def token_count(self, tokens: int) -> Json:
        return {"input_tokens": tokens}

    @abstractmethod
    def tools(self, body: Json) -> dict[str, Json | None]:
        """The tools on offer by name, each with the schema of its arguments if it has one."""

    @abstractmethod
    def answer_schema(self, body: Json) -> Json | None:
        """The schema that the answer must fit: empty for any JSON, None for plain text."""

    @abstractmethod
    def whole(self, request: Request, reply: Reply) -> Json:
        """The reply as one document."""

    @abstractmethod
    def events(self, request: Request, reply: Reply) -> Iterator[Json]:
        """The reply as a stream."""

    @abstractmethod
    def error(self, error: HttpError) -> Json: ...

    @abstractmethod
    def model_card(self, name: str) -> Json: ...

    @abstractmethod
    def model_list(self) -> Json: ...
