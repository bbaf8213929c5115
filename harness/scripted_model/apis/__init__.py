"""The wire formats, one module for each API."""

from __future__ import annotations

from collections.abc import Mapping

from harness.scripted_model.apis.anthropic import Anthropic
from harness.scripted_model.apis.api import Api
from harness.scripted_model.apis.gemini import Gemini
from harness.scripted_model.apis.openai_chat import OpenAIChat
from harness.scripted_model.apis.openai_responses import OpenAIResponses


def api_for(path: str, headers: Mapping[str, str]) -> Api:
    """The API that a client speaks: by its path or, for one that they share like `/models`, its headers."""
    for api in (Anthropic(), OpenAIChat(), OpenAIResponses(), Gemini()):
        if api.call_path.search(path) or (api.count_path and api.count_path.search(path)):
            return api
    if "anthropic-version" in headers:
        return Anthropic()
    if "x-goog-api-key" in headers or path.startswith("/v1beta"):
        return Gemini()
    return OpenAIChat()
