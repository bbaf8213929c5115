"""The Agent Client Protocol, for every CLI that speaks it."""

from harness.sessions.backends.acp.backend import AcpClient

__all__ = ["AcpClient"]
