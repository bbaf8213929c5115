"""Reading a CLI's JSON without trusting its shape. A value of the wrong type reads as absent."""

from __future__ import annotations

from typing import Any

from harness.contract.usage import Spend

JsonObject = dict[str, Any]

# Far above any real run, and small enough that sums stay exact in JSON.
_LARGEST = 10**13


def text(value: object) -> str | None:
    return value if isinstance(value, str) else None


def count(value: object) -> int | None:
    return value if type(value) is int and 0 <= value <= _LARGEST else None


def amount(value: Any) -> float | None:
    return float(value) if type(value) in (int, float) and 0 <= value <= _LARGEST else None


def get_dict(value: Any, *path: str) -> JsonObject:
    """The object at `path` below `value`, or an empty one."""
    try:
        for key in path:
            value = value[key]
    except (KeyError, TypeError):
        return {}
    return value if type(value) is dict else {}


def dicts_in(value: object) -> list[JsonObject]:
    """The objects in a list."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def content_text(content: object) -> str:
    """The text of a message's content, which is a string or a list of blocks that have `text`."""
    if isinstance(content, str):
        return content
    return "".join(text(block.get("text")) or "" for block in dicts_in(content))


def spend(
    *,
    input_with_cache: object = None,
    input_without_cache: object = None,
    output_with_reasoning: object = None,
    output_without_reasoning: object = None,
    cache_read: object = None,
    cache_write: object = None,
    reasoning: object = None,
    cost_usd: object = None,
) -> Spend:
    """A CLI's raw figures in harness's meaning. The argument names make each parser state the CLI's."""
    read, written, thought = count(cache_read), count(cache_write), count(reasoning)
    fresh, visible = count(input_without_cache), count(output_without_reasoning)
    tokens_in = count(input_with_cache) if fresh is None else fresh + (read or 0) + (written or 0)
    tokens_out = count(output_with_reasoning) if visible is None else visible + (thought or 0)
    return Spend(tokens_in, tokens_out, read, written, thought, amount(cost_usd))
