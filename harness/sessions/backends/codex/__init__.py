"""Codex's app-server protocol."""
