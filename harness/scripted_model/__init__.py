"""A model on loopback that follows a script, in the Anthropic, OpenAI and Gemini APIs."""

from harness.scripted_model.exchange import LedgerEntry, Request
from harness.scripted_model.scripted_model import ScriptedModel

__all__ = ["LedgerEntry", "Request", "ScriptedModel"]
