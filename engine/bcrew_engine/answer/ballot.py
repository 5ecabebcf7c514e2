"""What the people in a thread can vote on."""

from collections.abc import Iterable
from contextlib import suppress

from bcrew_engine.answer.prompts import ballot_prompt
from bcrew_engine.answer.schemas import BallotReply
from bcrew_engine.budget import OverBudget
from bcrew_engine.calls import Caller
from bcrew_engine.debate.state import Debate
from bcrew_engine.text import one_line
from bcrew_engine.types import Fault

_MOST_OPTIONS = 10
_OPTION_CHARS = 100


async def ballot_options(debate: Debate, caller: Caller) -> tuple[str, ...]:
    """Two to ten options, or none. If a call fails or cannot be paid for, the ledger's stand."""
    scored = debate.decision.options if debate.decision else ()
    options, ideas = _ballot(debate.ledger.options), _ballot(it.text for it in debate.ideas)
    return (
        _ballot(it.name for it in scored)
        or await _best_ideas(debate, caller)
        or (ideas or options if debate.opened.mode.collects_ideas else options or ideas)
    )


async def _best_ideas(debate: Debate, caller: Caller) -> tuple[str, ...]:
    if not debate.answer or not debate.opened.mode.collects_ideas:
        return ()
    with suppress(OverBudget):
        if not caller.models(debate.facilitator).cheap.profile.compact:
            prompt = ballot_prompt(debate, debate.answer.text)
            reply = await caller.parse(debate.facilitator, prompt, BallotReply, cheap=True)
            return () if isinstance(reply, Fault) else _ballot(reply.best_ideas)
    return ()


def _ballot(texts: Iterable[str]) -> tuple[str, ...]:
    options: dict[str, str] = {}
    for option in filter(None, (one_line(text, _OPTION_CHARS) for text in texts)):
        options.setdefault(option.casefold(), option)
    return tuple(options.values())[:_MOST_OPTIONS] if len(options) > 1 else ()
