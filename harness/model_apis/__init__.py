"""The wire formats of four model APIs, with no I/O: Anthropic Messages, OpenAI's Chat and Responses, and Gemini.

A module for each API has its `Api`, a `Reader` from its replies to `pieces`, and a `Writer` from pieces to its
replies. `to_chat` translates requests. An `Exchange` puts these together for one call through the gateway.
"""

from harness.model_apis.api import Api, Overrides
from harness.model_apis.documents import MAX_BODY_BYTES, BadRequest, Json
from harness.model_apis.exchange import Exchange, estimate_tokens
from harness.model_apis.lookup import api_for, api_named
from harness.model_apis.reply import Reply, ToolCall

__all__ = [
    "MAX_BODY_BYTES",
    "Api",
    "BadRequest",
    "Exchange",
    "Json",
    "Overrides",
    "Reply",
    "ToolCall",
    "api_for",
    "api_named",
    "estimate_tokens",
]
