"""A real endpoint. Its key goes in here, and is struck from whatever comes back."""

from __future__ import annotations

import functools
import os
import re
import ssl
from collections.abc import AsyncIterator, Sequence
from contextlib import aclosing, asynccontextmanager
from urllib.parse import SplitResult, urlsplit
from urllib.request import getproxies, proxy_bypass

import httpx

from harness import __version__
from harness.contract.addresses import is_loopback
from harness.contract.checks import invalid
from harness.contract.endpoint import Endpoint
from harness.model_apis import api_named
from harness.model_server.upstream import Upstream, UpstreamError, UpstreamReply, UpstreamRequest

# A reply may take any time. The run's own timeout bounds it.
_TIMEOUT = httpx.Timeout(None, connect=30).as_dict()
# For each call, httpx's pool does work that grows with its idle connections times all of them.
_LIMITS = httpx.Limits(max_connections=None, max_keepalive_connections=20)
_HEADERS = {
    "accept": "*/*",
    "accept-encoding": "identity",  # A compressed stream would be held back, and a small reply could fill the memory.
    "content-type": "application/json",
    "user-agent": f"harness/{__version__}",
}
_CA_FILE_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")
_CREDENTIAL_HEADER = r"(?i)auth|key|token|secret|cookie"
# A stand-in such as "none" is no secret, and to strike it from a model's reply would corrupt that.
_SHORTEST_IN_AN_ERROR, _SHORTEST_IN_A_REPLY = 5, 12
_REDACTED = b"[redacted]"

_parsed = functools.lru_cache(httpx.URL)


class RemoteEndpoint(Upstream):
    def __init__(self, endpoint: Endpoint, key: str | None) -> None:
        """Slow, since it may load certificates. Raises `HarnessError` if the proxy or CA settings cannot be used."""
        own = {name.lower(): value.strip() for name, value in (endpoint.headers or {}).items()}
        self._url = endpoint.url
        self._headers = {**(api_named(endpoint.api).key_headers(key) if key else {}), **own}
        credentials = (value.rpartition(" ")[2] for name, value in own.items() if re.search(_CREDENTIAL_HEADER, name))
        self._secrets = [secret.encode() for secret in (key, *credentials) if secret]
        address = urlsplit(self._url)
        try:
            # Not a client, whose cookies and redirects are unwanted and slow each call.
            self._transport = httpx.AsyncHTTPTransport(
                verify=_authorities(*map(os.environ.get, _CA_FILE_VARIABLES)) if address.scheme == "https" else False,
                proxy=_proxy_for(address),
                limits=_LIMITS,
            )
        except (OSError, ValueError, ImportError, httpx.InvalidURL) as error:
            invalid("endpoint", f"your proxy or CA settings cannot be used: {error}")

    @asynccontextmanager
    async def post(self, request: UpstreamRequest) -> AsyncIterator[UpstreamReply]:
        given = {name.lower(): value for name, value in [*request.headers.items(), *self._headers.items()]}
        headers = httpx.Headers(_HEADERS | given, encoding="latin-1")
        url = _parsed(self._url + request.target)
        call = httpx.Request("POST", url, headers=headers, content=request.body, extensions={"timeout": _TIMEOUT})
        try:
            async with aclosing(await self._transport.handle_async_request(call)) as response:
                shortest = _SHORTEST_IN_A_REPLY if response.is_success else _SHORTEST_IN_AN_ERROR
                secrets = [secret for secret in self._secrets if len(secret) >= shortest]
                kept = {name.decode().lower(): _redact(value, secrets) for name, value in response.headers.raw}
                shown = {name: value.decode(errors="replace") for name, value in kept.items()}
                yield UpstreamReply(response.status_code, shown, self._chunks(response, secrets))
        except httpx.HTTPError as error:
            raise self._failure("cannot reach", error) from None

    async def aclose(self) -> None:
        await self._transport.aclose()

    async def _chunks(self, response: httpx.Response, secrets: Sequence[bytes]) -> AsyncIterator[bytes]:
        held = b""
        try:
            async for chunk in response.aiter_bytes():
                data = _redact(held + chunk, secrets)
                cut = len(data) - max((_start_at_end(secret, data) for secret in secrets), default=0)
                held = data[cut:]
                yield data[:cut]
        except httpx.HTTPError as error:
            raise self._failure("lost the connection to", error) from None
        yield held

    def _failure(self, verb: str, error: httpx.HTTPError) -> UpstreamError:
        reason = _redact((str(error) or type(error).__name__).encode(), self._secrets).decode()
        return UpstreamError(f"{verb} {self._url}: {reason}")


def _proxy_for(address: SplitResult) -> str | None:
    if is_loopback(address.geturl()) or proxy_bypass(address.netloc):
        return None
    proxies = getproxies()
    proxy = proxies.get(address.scheme) or proxies.get("all")
    return f"http://{proxy}" if proxy and "://" not in proxy else proxy


@functools.cache
def _authorities(*files: str | None) -> ssl.SSLContext:
    """The usual ones, the system's, and those that the user has given to curl, Python or Node."""
    context = httpx.create_ssl_context()
    context.load_default_certs()
    for file in filter(None, files):
        context.load_verify_locations(file)
    return context


def _redact(data: bytes, secrets: Sequence[bytes]) -> bytes:
    for secret in secrets:
        data = data.replace(secret, _REDACTED)
    return data


def _start_at_end(secret: bytes, data: bytes) -> int:
    """How many of the last bytes of `data` could be the start of `secret`."""
    if data[-1:] not in secret:  # As at the end of an event.
        return 0
    return next((size for size in range(len(secret) - 1, 0, -1) if data.endswith(secret[:size])), 0)
