"""A model on loopback that follows a script, in the Anthropic, OpenAI and Gemini APIs."""

from harness.rehearsal.model.exchange import Request
from harness.rehearsal.model.ledger import LedgerEntry
from harness.rehearsal.model.scripted_model import ScriptedModel

__all__ = ["LedgerEntry", "Request", "ScriptedModel"]
