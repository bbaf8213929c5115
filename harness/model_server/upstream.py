"""What answers a model call: a real endpoint, the scripted model, or a record that is being replayed."""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import AbstractAsyncContextManager
from typing import NamedTuple

from harness.model_apis import Api


class UpstreamRequest(NamedTuple):
    api: Api
    target: str
    """The path and query, below the base address."""
    headers: Mapping[str, str]
    body: bytes


class UpstreamReply(NamedTuple):
    status: int
    headers: Mapping[str, str]
    """By name in lower case."""
    chunks: AsyncIterator[bytes]


class UpstreamError(Exception):
    """No reply came, or it broke off."""


class Upstream:
    def post(self, request: UpstreamRequest) -> AbstractAsyncContextManager[UpstreamReply]:
        """Leaving the block ends the call. It raises `UpstreamError`, and so may the reply's `chunks`."""
        raise NotImplementedError

    async def aclose(self) -> None:
        """Let go of its connections."""


async def at_once(chunks: Iterable[bytes]) -> AsyncIterator[bytes]:
    for chunk in chunks:
        yield chunk
