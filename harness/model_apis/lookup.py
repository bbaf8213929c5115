"""Finding an API."""

from __future__ import annotations

from collections.abc import Mapping

from harness.model_apis.anthropic import Anthropic
from harness.model_apis.api import Api
from harness.model_apis.gemini import Gemini
from harness.model_apis.openai_chat import OpenAIChat
from harness.model_apis.openai_responses import OpenAIResponses

_APIS: dict[str, Api] = {api.name: api for api in (Anthropic(), OpenAIChat(), OpenAIResponses(), Gemini())}


def api_named(name: str) -> Api:
    """Raises `KeyError` unless `name` is an `ModelApi`."""
    return _APIS[name]


def api_for(path: str, headers: Mapping[str, str]) -> Api:
    """The API that a client speaks: by its path or, for one that they share like `/models`, its headers."""
    for api in _APIS.values():
        if api.call_path.search(path) or (api.count_path and api.count_path.search(path)):
            return api
    if "anthropic-version" in headers:
        return _APIS["anthropic"]
    if "x-goog-api-key" in headers or path.startswith("/v1beta"):
        return _APIS["gemini"]
    return _APIS["openai-chat"]
