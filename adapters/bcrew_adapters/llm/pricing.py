"""What tokens and web searches cost at list prices, by the table that comes inside genai-prices."""

from collections.abc import Iterable
from decimal import Decimal
from functools import cache

from bcrew_adapters.llm.catalog import PROVIDERS, maker_of, plain_name, split_model
from bcrew_engine.types import Usage

_FREE_PROVIDERS = ("local", "ollama")
# Some models charge more for a very long request, and a debate's sum would pass for one. So the
# rates are taken from a request of this size.
_SAMPLE_TOKENS = 1_000


def cost_usd(usages: Iterable[Usage]) -> float | None:
    """None if the price of any of the models is unknown. A `Usage` may be a sum of many calls."""
    try:
        return float(sum(map(_cost_usd, usages)))
    except LookupError:
        return None


def load_prices(models: Iterable[str]) -> None:
    """Load the table ahead of time. It is slow enough to delay a debate's last line."""
    cost_usd(Usage(model=model, input_tokens=0, output_tokens=0) for model in models)


def _cost_usd(usage: Usage) -> Decimal:
    if split_model(usage.model)[0] in _FREE_PROVIDERS or usage.model.endswith(":free"):
        return Decimal(0)
    cached = min(usage.cached_tokens, usage.input_tokens)
    return (
        (usage.input_tokens - cached) * _rate(usage.model, "input_tokens")
        + cached * _rate(usage.model, "input_tokens", "cache_read_tokens")
        + usage.output_tokens * _rate(usage.model, "output_tokens")
        + (usage.searches * _rate(usage.model, "web_searches") if usage.searches else 0)
    )


@cache
def _rate(model: str, *counted_as: str) -> Decimal:
    """Dollars for one token or search. A model at a router or a cloud is priced as at its maker."""
    import genai_prices

    provider, name = split_model(model)
    if provider in PROVIDERS and (maker := maker_of(plain_name(name))):
        provider, name = maker, plain_name(name)
    sample = genai_prices.Usage(**dict.fromkeys(counted_as, _SAMPLE_TOKENS))
    return genai_prices.calc_price(sample, name, provider_id=provider).total_price / _SAMPLE_TOKENS
