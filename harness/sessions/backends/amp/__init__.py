"""Amp's TypeScript SDK."""

from harness.sessions.backends.amp.backend import AmpSdk

__all__ = ["AmpSdk"]
