"""Where an agent's model calls go, when that is not for its CLI to decide."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Literal

ModelApi = Literal["openai-chat", "openai-responses", "anthropic", "gemini"]


@dataclass(frozen=True)
class Endpoint:
    """A model server. The CLI reaches it through harness's gateway, which holds the key and meters each call."""

    url: str
    """The base address, as that API's own SDK takes it, or a name such as "openrouter"."""
    api: ModelApi = "openai-chat"
    """What the server speaks. Every CLI can use "openai-chat". Another is refused unless the CLI speaks it too."""
    _: KW_ONLY

    key_env: str | None = None
    """The variable that holds the key, in the spec's `env` or else in yours. The agent does not get it."""
    headers: Mapping[str, str] | None = field(default=None, repr=False)
    """Sent with every call. Their values are never recorded."""
    max_output_tokens: int | None = None
    """No call may ask for a longer reply."""
    temperature: float | None = None
    """For every call, in place of the CLI's own."""
    pin_model: bool = True
    """Send every call to the spec's `model`, also where the CLI asks for a smaller one, as for a title."""
