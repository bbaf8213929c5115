"""Codex's app-server protocol."""

from harness.sessions.backends.codex.backend import CodexAppServer

__all__ = ["CodexAppServer"]
