"""The variables through which a CLI would find the user's own settings or sign-in, which an endpoint replaces."""

from __future__ import annotations

import re
from collections.abc import Iterable

from harness.adapters import Adapter

# A CLI of many providers may choose any whose key it finds, for a title or a subagent.
_OF_A_PROVIDER = (
    r"(ANTHROPIC|OPENAI|AZURE_OPENAI|OPENROUTER|LITELLM|GOOGLE_GENAI|AWS_BEARER_TOKEN)_"
    r"|(CEREBRAS|DASHSCOPE|DEEPSEEK|FIREWORKS|GEMINI|GROQ|KIMI|MINIMAX|MISTRAL|MOONSHOT|TOGETHER|XAI|ZAI)_API_KEY$"
)
_CHOOSES_AN_ACCOUNT = r"_(API_?KEY|KEY|TOKEN|O?AUTH|URL|BASE|HEADERS|USE|PROVIDERS?|PROFILE|HOME|DIR|DB|CONFIG)(_|$)"


def family(name: str) -> str:
    """`CLAUDE` for `CLAUDE_CONFIG_DIR`, and for the executable `claude`."""
    return re.split("[_-]", name.upper())[0]


def families_of(adapter: Adapter) -> set[str]:
    return set(map(family, (adapter.executable, *adapter.variables.values())))


def not_inherited(adapter: Adapter, names: Iterable[str]) -> list[str]:
    """Of the caller's variables, all that are addressed to the CLI or to a model provider."""
    families = families_of(adapter)
    return [name for name in names if family(name) in families or re.match(_OF_A_PROVIDER, name)]


def chooses_an_account(name: str) -> bool:
    """Whether one of a CLI's own variables chooses a key, an address, a provider or a configuration."""
    return re.search(_CHOOSES_AN_ACCOUNT, name) is not None
