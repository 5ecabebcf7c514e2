"""Bids from a model that is too small to write one.

Asked for a score, or for yes or no, it says much the same of every agent. But it does know who
tends to be called for after a remark: a lawyer after "could we be sued?". So a bid measures how
much likelier the last message has made this agent than the bare topic did.
"""

import math
from dataclasses import replace
from itertools import takewhile

from bcrew_adapters.llm.local import prompts
from bcrew_adapters.llm.local.call import Call
from bcrew_adapters.llm.local.occasions import held_objection, occasion, waiting_human
from bcrew_engine.model import Cue
from bcrew_engine.types import Agent, Bid

_TOKENS_WEIGHED = 5
_LIFT_PER_LOGIT = 3
_LOGIT_PER_SILENT_TURN = 0.45
_SILENT_TURNS_COUNTED = 4
# With no lift, an agent who sat out one turn bids about 50, and the facilitator always 27.
_AGENT_LOGIT, _FACILITATOR_LOGIT = -0.4, -1.0
_LEAST_FOR_A_HUMAN, _TO_HOLD_AN_OBJECTION = 30, 100


class Bidder:
    def __init__(self, context_tokens: int) -> None:
        self._context_tokens = context_tokens
        self._baselines: dict[tuple[str, str], float] = {}

    async def bid(self, call: Call, cue: Cue) -> Bid:
        # All at the first bid, so that the server reads their one prompt once.
        for agent in (*cue.crew, cue.agent):
            if _key(cue, agent) not in self._baselines:
                bare = replace(cue, agent=agent, lines=())
                self._baselines[_key(cue, agent)] = await self._likelihood(call, bare)
        lift = await self._likelihood(call, cue) - self._baselines[_key(cue, cue.agent)]
        # With no point in the bid, the ledger takes the speech itself as the objection.
        move = occasion(cue, self._context_tokens).move
        return Bid(agent=cue.agent.id, score=score(cue, lift), move=move)

    async def _likelihood(self, call: Call, cue: Cue) -> float:
        prompt = prompts.bid_prompt(cue, self._context_tokens)
        text = await call.render(prompt) + prompt.opener
        return await call.logprob(text, prompts.calling(cue.agent), tokens=_TOKENS_WEIGHED)


def score(cue: Cue, lift: float) -> int:
    """`lift` is the natural logarithm of how many times likelier the agent has become."""
    if cue.agent.facilitates:
        return _percent(_FACILITATOR_LOGIT + lift / _LIFT_PER_LOGIT)
    if held_objection(cue):
        return _TO_HOLD_AN_OBJECTION
    since = takewhile(lambda line: line.speaker != cue.agent.name, reversed(cue.lines))
    silent_turns = min(sum(not line.human for line in since), _SILENT_TURNS_COUNTED)
    value = _percent(_AGENT_LOGIT + lift / _LIFT_PER_LOGIT + silent_turns * _LOGIT_PER_SILENT_TURN)
    return max(value, _LEAST_FOR_A_HUMAN) if waiting_human(cue) else value


def _percent(logit: float) -> int:
    return round(50 + 50 * math.tanh(logit / 2))


def _key(cue: Cue, agent: Agent) -> tuple[str, str]:
    return cue.debate_id, prompts.calling(agent)
