"""Whether each key and model works, found by one small call of the kind that a debate makes."""

import asyncio
from collections.abc import Collection, Iterable
from contextlib import aclosing
from dataclasses import replace
from functools import partial
from pathlib import Path

from bcrew.doctor.checks import LIMIT_S, contained
from bcrew.presenter import fault_text
from bcrew.settings import Settings
from bcrew.wiring import model_pool
from bcrew_adapters.findings import Finding
from bcrew_adapters.llm.catalog import PROVIDERS, split_model
from bcrew_adapters.llm.local.catalog import locate
from bcrew_adapters.llm.roles import Pair
from bcrew_engine.debate.calls import Caller
from bcrew_engine.model import Cue, Meter, Model
from bcrew_engine.types import Agent, Fault

_PROBE = Agent(
    id="probe",
    name="Probe",
    emoji="",
    color="#000000",
    text="Be brief.",
    role="Be brief.",
    interests="",
)
_CUE = Cue("speak", _PROBE, "doctor", "Tea or coffee?", (_PROBE,))
_BACKOFF_S = (1,)


async def check_models(
    settings: Settings, agents: Iterable[Agent] = (), *, unsure: Collection[str] = ()
) -> list[Finding]:
    """A finding for the models that speak and bid, and for any other that one of `agents` names.

    Providers in `unsure` are not called: their key might go to an address that it is not meant for.
    """
    async with aclosing(model_pool(settings)) as pool:
        casts = [pool.cast(agent) for agent in (_PROBE, *agents)]
        pairs = [cast if isinstance(cast, Pair) else Pair(cast, cast) for cast in casts]
        models = {model.name: model for pair in pairs for model in (pair.speaker, pair.bidder)}
        bidders = {pair.bidder.name for pair in pairs}
        # A model keeps its own time limit, and its words for that are better than ours.
        limit_s = LIMIT_S + (settings.timeout_s or max(it.timeout_s for it in PROVIDERS.values()))
        checks = (
            contained(name, _check(model, unsure, bids=name in bidders), limit_s)
            for name, model in models.items()
        )
        return [finding for found in await asyncio.gather(*checks) for finding in found]


async def _check(model: Model, unsure: Collection[str], *, bids: bool) -> list[Finding]:
    provider, name = split_model(model.name)
    facts = {"model": model.name}
    if provider in unsure:
        return [Finding("warning", "doctor.not_checked", {"what": model.name})]
    if provider == "local" and not isinstance(locate(name), Path):
        return [Finding("ok", "doctor.model_fetched_later", facts)]
    # With a debate's own retries: a model that thinks unasked is cut off once, then given room.
    caller = Caller(lambda _: model, backoff_s=_BACKOFF_S)
    if fault := await caller.retrying(partial(_bid if bids else _first_word, model)):
        return [_failed(fault)]
    return [Finding("ok", "doctor.model_bids" if bids else "doctor.model_speaks", facts)]


async def _bid(model: Model, meter: Meter) -> None:
    await model.bid(replace(_CUE, job="bid"), meter)


async def _first_word(model: Model, meter: Meter) -> None:
    async with aclosing(model.speak(_CUE, meter)) as pieces:
        async for piece in pieces:
            if piece.strip():
                return


def _failed(fault: Fault) -> Finding:
    return Finding("failure", "doctor.model_failed", {"cause": fault_text(fault)})
