"""Turning what was counted into a bill: the CLI's own figure where it has one, else an estimate."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Literal

from harness.contract.failure import Failure
from harness.contract.usage import Price, Spend
from harness.parsers._meter import BAND_TOKENS, Charge

UNKNOWN_MODEL = "unknown"


@dataclass(frozen=True)
class Bill:
    """A run's spend. If any model in it has no price, its cost is unknown."""

    total: Spend
    by_model: Mapping[str, Spend]
    source: Literal["reported", "estimated"] | None
    unpriced: tuple[str, ...]

    def uncappable(self) -> Failure | None:
        """Why no cap in dollars can be held."""
        problem = f"max_cost_usd cannot be held: no price is known for {', '.join(self.unpriced)}; see `prices`"
        return Failure("budget", problem) if self.unpriced else None


def make_bill(
    charges: Iterable[Charge],
    default_model: str | None,
    prices: Mapping[str, Price] | None,
    *,
    asked_as: Mapping[str, str] | None = None,
) -> Bill:
    """`asked_as` has the name that was asked for, where a server answers under another. That may be the priced one."""
    by_model: dict[str, Spend] = {}
    unpriced: dict[str, None] = {}
    estimated = False
    for charge in charges:
        model, spend = charge.model or default_model or UNKNOWN_MODEL, charge.spend
        priced = _priced_name(model, (asked_as or {}).get(model, model), prices)
        own_price = _own_price(priced, prices) if spend.tokens else None
        if own_price or spend.cost_usd is None:
            cost = _at_own_price(spend, own_price) if own_price else _at_list_price(priced, charge)
            spend, estimated = replace(spend, cost_usd=cost), True
        if spend.cost_usd is None:
            unpriced[model] = None
        by_model[model] = by_model.get(model, Spend()) + spend
    by_model = {model: _round_cost(spend, known=model not in unpriced) for model, spend in by_model.items()}
    total = _round_cost(sum(by_model.values(), Spend()), known=not unpriced)
    source: Literal["reported", "estimated"] = "estimated" if estimated else "reported"
    return Bill(total, by_model, None if total.cost_usd is None else source, tuple(unpriced))


def has_price(model: str, prices: Mapping[str, Price] | None) -> bool:
    return _own_price(model, prices) is not None or _listing(model) is not None


def load_price_list() -> None:
    """Pay for the import now, while the agent is busy, instead of after it has finished."""
    import genai_prices.data  # noqa: F401


def _priced_name(served: str, asked: str, prices: Mapping[str, Price] | None) -> str:
    if served == asked or _own_price(served, prices):
        return served
    return asked if _own_price(asked, prices) or _listing(served) is None else served


def _round_cost(spend: Spend, *, known: bool) -> Spend:
    # Rounding drops the noise of float addition, far below the price of one token.
    return replace(spend, cost_usd=round(spend.cost_usd, 12) if known and spend.cost_usd is not None else None)


def _own_price(model: str, prices: Mapping[str, Price] | None) -> Price | None:
    if not prices:
        return None
    same_model = (price for name, price in prices.items() if _bare(name) == _bare(model))
    return prices.get(model) or next(same_model, None)


def _bare(model: str) -> str:
    """A model's name without its provider, or the mark of one that the user has configured."""
    return model.rpartition("/")[2].removeprefix("custom:")


def _input_parts(spend: Spend) -> tuple[int, int, int]:
    """Fresh input, cache reads and cache writes."""
    read, written = spend.cache_read or 0, spend.cache_write or 0
    return max(0, (spend.tokens_in or 0) - read - written), read, written


def _at_own_price(spend: Spend, price: Price) -> float:
    fresh, read, written = _input_parts(spend)
    return (
        fresh * price.input
        + read * (price.input if price.cache_read is None else price.cache_read)
        + written * (price.input if price.cache_write is None else price.cache_write)
        + (spend.tokens_out or 0) * price.output
    ) / 1e6


@functools.lru_cache(maxsize=4096)  # A live run prices its earlier calls again with each new one.
def _at_list_price(model: str, charge: Charge) -> float | None:
    """Price the average call and multiply, since a long-context tier applies to a call and not to a sum.

    Where the calls are unknown, they are taken to be small. A call that broke off is charged for its input.
    A tier that the list does not have for this model makes the cost unknown.
    """
    spend = charge.spend
    if spend.tokens_in is None:
        return None
    if not spend.tokens:
        return 0.0
    if (listing := _listing(model)) is None:
        return None
    from decimal import Decimal

    from genai_prices import Usage, calc_price

    calls = charge.calls or spend.tokens_in // BAND_TOKENS + 1
    parts = (*_input_parts(spend), min(charge.hour_writes, spend.cache_write or 0), spend.tokens_out or 0)
    fresh, read, written, hour_writes, output = (round(Decimal(tokens) / calls, 12) for tokens in parts)
    average = Usage(
        input_tokens=fresh + read + written,
        cache_read_tokens=read,
        cache_write_tokens=written,
        cache_write_1h_tokens=hour_writes,
        output_tokens=output,
    )
    context = {"service_tier": charge.tier, "speed": charge.tier} if charge.tier else None  # OpenAI's and Anthropic's.
    price = calc_price(average, listing[1], provider_id=listing[0], price_context=context)
    if context and not any(variant.when.items() <= context.items() for variant in price.model.price_variants or ()):
        return None
    return float(price.total_price * calls)


@functools.lru_cache(maxsize=256)
def _listing(model: str) -> tuple[str | None, str] | None:
    """The provider and name under which the price list knows a model."""
    from genai_prices import Usage, calc_price

    provider, _, name = model.partition("/")
    for listing in ((provider, name), (None, _bare(model))):
        try:
            if listing[1]:
                calc_price(Usage(input_tokens=1), listing[1], provider_id=listing[0])
                return listing
        except LookupError:
            continue
    return None
