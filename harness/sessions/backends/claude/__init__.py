"""Claude Code's stream-json control protocol."""

from harness.sessions.backends.claude.backend import ClaudeControl

__all__ = ["ClaudeControl"]
