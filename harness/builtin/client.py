"""The HTTP client, which takes its proxy and certificates from the environment."""

import httpx

from harness import __version__
from harness.builtin.errors import AgentError

CONNECTION_FAULTS = (httpx.HTTPError, UnicodeError)
"""The second is for a host's name that cannot be one."""


def new_client(timeout_seconds: float) -> httpx.Client:
    try:
        return httpx.Client(timeout=timeout_seconds, headers={"User-Agent": f"harness/{__version__}"})
    except (ImportError, ValueError, OSError, httpx.InvalidURL) as error:
        raise AgentError("provider", f"a proxy or SSL_CERT_* variable cannot be used: {error}") from None
