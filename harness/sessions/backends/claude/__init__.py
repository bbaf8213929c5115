"""Claude Code's stream-json control protocol."""
