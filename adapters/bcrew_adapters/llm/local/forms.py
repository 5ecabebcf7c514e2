"""Forms, filled in by a model that is too small to follow their own prompts."""

from typing import Any

from bcrew_adapters.llm.local import grammar
from bcrew_adapters.llm.local.call import Call
from bcrew_adapters.llm.local.record import choice, options, outlook
from bcrew_adapters.llm.local.record.page import Page
from bcrew_engine.answer.framing import Framing
from bcrew_engine.answer.outlook import Challenging, Foreseeing
from bcrew_engine.answer.scoring import Scoring
from bcrew_engine.debate.upkeep import Recapping, Seeding
from bcrew_engine.errors import InvalidReply
from bcrew_engine.forms import Fields, Form

_SEEDS = 4


async def answer(call: Call, form: Form[Any], context_tokens: int) -> Fields:
    match form:
        case Seeding():
            seeds = await options.from_topic(call, form.cue, context_tokens, _SEEDS)
            return {"approaches": [{"approach": seed} for seed in seeds]}
        case Recapping():
            # It would hold up a turn, and put the model's mistakes in place of what was said.
            raise InvalidReply("a local model writes no recap")
        case Framing():
            return await choice.frame(Page(call, form.cue, context_tokens))
        case Scoring():
            return await choice.score(Page(call, form.cue, context_tokens), form)
        case Foreseeing():
            return await outlook.foresee(Page(call, form.cue, context_tokens), form.winner)
        case Challenging():
            return await outlook.challenge(Page(call, form.cue, context_tokens), form.winner)
    return await grammar.fill(call, form.prompt(context_tokens), context_tokens)
