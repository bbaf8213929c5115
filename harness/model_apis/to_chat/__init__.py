"""Requests in the other three APIs -> Chat Completions."""

from __future__ import annotations

from harness.model_apis.api import Api
from harness.model_apis.documents import Json
from harness.model_apis.to_chat import anthropic, gemini, openai_responses
from harness.model_apis.to_chat.translation import Translation

__all__ = ["Translation", "translate"]

_TRANSLATORS = {
    "anthropic": anthropic.translate,
    "openai-responses": openai_responses.translate,
    "gemini": gemini.translate,
}


def translate(client: Api, request: Json, model: str, body: bytes) -> Translation:
    """Translate `request`, which was parsed from `body`. Raises `BadRequest` or one of `SHAPE_ERRORS`."""
    translation = Translation(client, model, body)
    _TRANSLATORS[client.name](request, translation)
    return translation
