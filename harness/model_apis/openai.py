"""What OpenAI's two APIs share: keys, errors, model lists, and usage that includes cached and reasoning tokens."""

from __future__ import annotations

import re
from collections.abc import Iterator

from harness.contract.script import HttpError
from harness.contract.usage import Spend
from harness.model_apis.api import Api
from harness.model_apis.documents import Json
from harness.model_apis.pieces import Usage
from harness.parsers._fields import amount, count, get_dict, spend
from harness.parsers._meter import paid_tier

_ERROR_TYPES_AND_CODES = {
    401: ("invalid_request_error", "invalid_api_key"),
    403: ("permission_error", None),
    429: ("rate_limit_error", "rate_limit_exceeded"),
}


class OpenAI(Api):
    _forwarded_headers = ("openai-beta",)

    def key_headers(self, key: str) -> dict[str, str]:
        return {"authorization": f"Bearer {key}"}

    def error(self, error: HttpError) -> Json:
        general = "server_error" if error.status >= 500 else "invalid_request_error"
        kind, code = _ERROR_TYPES_AND_CODES.get(error.status, (general, None))
        if error.code:  # A 429 that is no plain rate limit has its code as its type too.
            kind, code = error.code if error.status == 429 else kind, error.code
        return {"error": {"message": error.message, "type": kind, "param": None, "code": code, **error.details}}

    def model_card(self, name: str) -> Json:
        return {"id": name, "object": "model", "created": 0, "owned_by": "harness"}

    def model_list(self, name: str) -> Json:
        return {"object": "list", "data": [self.model_card(name)]}


def is_openai_model(model: str) -> bool:
    """Whether OpenAI itself serves it. Other servers may refuse members that only OpenAI knows."""
    return bool(re.match(r"gpt-\d|o\d", model))


def read_usage(usage: Json, input_name: str, output_name: str, tier: object, *, is_final: bool) -> Iterator[Usage]:
    """The two APIs differ only in what they call input and output."""
    tokens_in, tokens_out = count(usage.get(input_name)), count(usage.get(output_name))
    if tokens_in is None and tokens_out is None:
        return
    reasoning = get_dict(usage, f"{output_name}_details").get("reasoning_tokens", usage.get("reasoning_tokens"))
    if tokens_in is not None and tokens_out is not None:
        # xAI and Google count reasoning only in the total.
        if (uncounted := (count(usage.get("total_tokens")) or 0) - tokens_in - tokens_out) > 0:
            tokens_out, reasoning = tokens_out + uncounted, reasoning or uncounted
    else:
        is_final = False
    cache = get_dict(usage, f"{input_name}_details")
    # The second name is DeepSeek's, and the third Moonshot's.
    reads = (cache.get("cached_tokens"), usage.get("prompt_cache_hit_tokens"), usage.get("cached_tokens"))
    spent = spend(
        input_with_cache=tokens_in,
        output_with_reasoning=tokens_out,
        cache_read=next((read for read in reads if read is not None), None),
        cache_write=cache.get("cache_write_tokens", usage.get("cache_creation_input_tokens")),
        reasoning=reasoning,
        cost_usd=_cost(usage),
    )
    yield Usage(spent, is_final, tier=paid_tier(tier))


def write_usage(spent: Spend, input_name: str, output_name: str) -> Json:
    return {
        input_name: spent.tokens_in or 0,
        output_name: spent.tokens_out or 0,
        "total_tokens": spent.tokens,
        f"{input_name}_details": {"cached_tokens": spent.cache_read or 0, "cache_write_tokens": spent.cache_write or 0},
        f"{output_name}_details": {"reasoning_tokens": spent.reasoning or 0},
    }


def _cost(usage: Json) -> float | None:
    """OpenRouter's. With the user's own key for the provider, `cost` is only OpenRouter's fee."""
    cost = amount(usage.get("cost"))
    if cost is None or not usage.get("is_byok"):
        return cost
    providers_cost = amount(get_dict(usage, "cost_details").get("upstream_inference_cost"))
    return None if providers_cost is None else cost + providers_cost
