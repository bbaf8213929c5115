"""Amp's TypeScript SDK."""
