import subprocess
import sys

import genai_prices
import pytest

from bcrew_adapters.llm.catalog import PROVIDERS
from bcrew_adapters.llm.pricing import cost_usd
from bcrew_engine.types import Usage

DEFAULTS = [
    (name, model)
    for name, provider in PROVIDERS.items()
    if provider.family
    for model in (provider.model, provider.bid_model)
]


def used(model, sent=0, written=0, cached=0):
    return Usage(model=model, input_tokens=sent, output_tokens=written, cached_tokens=cached)


def test_cached_tokens_cost_less_and_models_add_up():
    speeches = used("anthropic:claude-sonnet-5-5", 10_000, 1_000, cached=4_000)
    bids = used("openai:gpt-6-luna", 20_000, 2_000)
    assert cost_usd([speeches]) == pytest.approx((6_000 * 2 + 4_000 * 0.1 + 1_000 * 10) / 1e6)
    assert cost_usd([speeches, bids, used("local:auto", 9, 9)]) == pytest.approx(0.0224 + 0.003)


@pytest.mark.parametrize(("provider", "model"), DEFAULTS)
def test_a_sum_costs_what_its_calls_did_and_not_the_price_of_one_long_request(provider, model):
    call = genai_prices.Usage(input_tokens=8_000, cache_read_tokens=3_000, output_tokens=200)
    each = float(genai_prices.calc_price(call, model, provider_id=provider).total_price)
    total = used(f"{provider}:{model}", 8_000 * 500, 200 * 500, cached=3_000 * 500)
    assert cost_usd([total]) == pytest.approx(each * 500)
    assert each > 0


@pytest.mark.parametrize(
    ("renamed", "plain"),
    [
        ("openai:openai/gpt-6.1-terra", "openai:gpt-6.1-terra"),
        ("openai:anthropic/claude-sonnet-5.5", "anthropic:claude-sonnet-5-5"),
        ("openai:google/gemini-3.8-flash", "google:gemini-3.8-flash"),
        ("bedrock:us.anthropic.claude-haiku-5-5-v1:0", "anthropic:claude-haiku-5-5"),
        ("vertex:claude-sonnet-5-5@20260901", "anthropic:claude-sonnet-5-5"),
        ("azure:gpt-6-luna", "openai:gpt-6-luna"),
    ],
)
def test_a_model_renamed_by_a_router_or_a_cloud_has_its_makers_price(renamed, plain):
    assert cost_usd([used(renamed, 900, 90)]) == cost_usd([used(plain, 900, 90)]) > 0


def test_a_routers_free_variant_costs_nothing():
    assert cost_usd([used("openai:openai/gpt-6-luna:free", 900, 90)]) == 0


@pytest.mark.parametrize("model", ["openai:test", "openai:", "nobody:gpt-6-luna", ""])
def test_one_unknown_price_makes_the_total_unknown(model):
    assert cost_usd([used("openai:gpt-6-luna", 10, 10), used(model, 10, 10)]) is None


def test_a_server_that_reports_more_cached_tokens_than_it_was_sent_earns_no_refund():
    model = "openai:gpt-6-luna"
    assert cost_usd([used(model, 100, cached=900)]) == cost_usd([used(model, 100, cached=100)])


def test_models_on_this_machine_are_free_and_load_no_price_table():
    program = """
import sys
from bcrew_adapters.llm.pricing import Usage, cost_usd
usages = [Usage(model=it, input_tokens=9, output_tokens=9) for it in ("local:a/b", "ollama:c:7b")]
print(cost_usd(usages), cost_usd([]), "genai_prices" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "0.0 0.0 False\n"
