"""Tokens and prices. The model is sped up, since only the order of its calls matters here."""

from collections.abc import Sequence
from itertools import chain
from statistics import mean

import genai_prices

from bcrew_adapters.llm.catalog import PROVIDERS
from benchmarks.speed import processes
from benchmarks.speed.model import FAST, INSTANT, Call, Speed, serving
from benchmarks.speed.processes import CannotMeasure, Side, autogen, bcrew_at_provider
from benchmarks.speed.replies import TOPIC
from benchmarks.speed.report import DOLLARS, SHARE, TIMES, TOKENS, Figure, Results

_TURNS, _FEW_TURNS = 200, 20
_BREAKDOWN = {
    "speeches": ("speech",),
    "choosing the speaker": ("bid", "selection"),
    "ledger updates": ("ledger",),
    "recaps": ("recap",),
    "notes and first questions": ("notes", "questions"),
}
_PRICE_BREAKDOWN = {
    "speeches": ("speech",),
    "the mode, bids and the ledger": ("mode", "bid", "ledger"),
    "notes and first questions": ("notes", "questions"),
    "the summary, two drafts and the challenge": ("summary", "draft", "challenge", "answer"),
    "the record": ("record",),
}


async def tokens(results: Results) -> None:
    sides = await _turns(bcrew_at_provider, FAST), await _turns(autogen, INSTANT)
    each = [list(map(_input_tokens, side)) for side in sides]
    few = [list(chain(*side[:_FEW_TURNS])) for side in sides]
    every = [list(chain(*side)) for side in sides]
    growth = (mean(it[159:200]) / mean(it[39:80]) for it in each)
    schemas = (sum(call.schema_tokens for call in it) for it in every)
    results.tokens_by_turn = dict(zip(("bcrew", "AutoGen"), each, strict=True))
    results.add(
        Figure("Input tokens a turn, turns 160-200", TOKENS, *(mean(it[159:]) for it in each)),
        Figure("The same as a multiple of turns 40-80", TIMES, *growth, limit=1.1),
        Figure("Input tokens in 200 turns", TOKENS, *map(sum, each), max_ratio=0.45),
        *(_tokens_of_kind(label, kinds, every) for label, kinds in _BREAKDOWN.items()),
        Figure("JSON schemas, counted in the rows above", TOKENS, *schemas),
        Figure("Input tokens in 20 turns", TOKENS, *map(_input_tokens, few)),
        Figure("Price of 20 turns", DOLLARS, *(price(it, "openai") for it in few), max_ratio=1),
        Figure("Price of 200 turns", DOLLARS, *(price(it, "openai") for it in every)),
        Figure("Cached share of all input in 200 turns", SHARE, *map(cached_share, every)),
        Figure(
            "The same for speeches alone", SHARE, *(cached_share(_speeches(it)) for it in every)
        ),
    )


async def prices(results: Results) -> None:
    """Price `bcrew start` with no options: the built-in crew, the answer and its record."""
    for name, provider in PROVIDERS.items():
        if not provider.family:
            continue
        calls, measure = await _default_debate(name), f"A default debate on `{provider.model}`"
        limit = 0.15 if name == "openai" else None
        results.add(Figure(measure, DOLLARS, price(calls, name), limit=limit))
        for label, kinds in _PRICE_BREAKDOWN.items() if limit else ():
            some = [call for call in calls if call.kind in kinds]
            measure = f"Of that, {label} ({len(some)} calls)"
            results.add(Figure(measure, DOLLARS, price(some, name)))
        cached = cached_share(_speeches(calls))
        results.add(Figure("Cached share of its speeches' input", SHARE, cached))


def by_turn(calls: Sequence[Call]) -> list[list[Call]]:
    """A turn is a speech and every call since the last one."""
    ends = [n + 1 for n, call in enumerate(calls) if call.kind == "speech"]
    return [list(calls[start:end]) for start, end in zip([0, *ends], ends, strict=False)]


def cached_share(calls: Sequence[Call]) -> float:
    return sum(call.input.read for call in calls) / _input_tokens(calls)


def price(calls: Sequence[Call], provider: str) -> float:
    return float(
        sum(
            genai_prices.calc_price(_usage(call), call.model, provider_id=provider).total_price
            for call in calls
        )
    )


def _usage(call: Call) -> genai_prices.Usage:
    return genai_prices.Usage(
        input_tokens=call.input.tokens,
        cache_read_tokens=call.input.read,
        cache_write_tokens=call.input.written,
        output_tokens=call.output_tokens,
    )


def _input_tokens(calls: Sequence[Call]) -> int:
    return sum(call.input.tokens for call in calls)


def _tokens_of_kind(label: str, kinds: Sequence[str], sides: Sequence[Sequence[Call]]) -> Figure:
    ours, theirs = ([call for call in side if call.kind in kinds] for side in sides)
    measure = f"Of those, {label} ({len(ours)} calls by bcrew)"
    return Figure(measure, TOKENS, _input_tokens(ours), _input_tokens(theirs))


def _speeches(calls: Sequence[Call]) -> list[Call]:
    return [call for call in calls if call.kind == "speech"]


async def _turns(side: Side, speed: Speed) -> list[list[Call]]:
    async with serving(speed) as model, side(model, _TURNS) as child:
        await child.turns(_TURNS)
    return by_turn(model.calls)[:_TURNS]


async def _default_debate(provider: str) -> list[Call]:
    command = [*processes.BCREW_AT_PROVIDER, "start", TOPIC, "--model", provider, "--json"]
    async with (
        serving(FAST) as model,
        processes.running(command, processes.settings(model), crew=()) as child,
    ):
        await child.to_the_end()
    if "decision" not in child.last:
        raise CannotMeasure("the debate ended without a decision")
    return model.calls
