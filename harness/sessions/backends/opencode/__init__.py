"""opencode's HTTP server."""

from harness.sessions.backends.opencode.backend import OpencodeServer

__all__ = ["OpencodeServer"]
