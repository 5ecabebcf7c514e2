"""Bids from a model that is too small to write one.

Asked for a score, or for yes or no, it says much the same of every agent. But it does know who
tends to be called for after a remark: a lawyer after "could we be sued?". So a bid measures how
much likelier the debate has made this agent than the bare topic did.
"""

import math
from dataclasses import replace
from itertools import takewhile

from bcrew_adapters.llm.local import prompts
from bcrew_adapters.llm.local.call import Call
from bcrew_engine.model import Cue
from bcrew_engine.values import Agent, Bid

_TOKENS_WEIGHED = 6
_LIFT_PER_LOGIT = 3
_LOGIT_PER_SILENT_TURN = 0.25
_SILENT_TURNS_COUNTED = 4
# With no lift an agent bids about 55, and the facilitator, who should seldom speak, about 20.
_AGENT_LOGIT, _FACILITATOR_LOGIT = 0.2, -1.4
_LEAST_FOR_A_HUMAN = 30


class Bidder:
    def __init__(self, context_tokens: int) -> None:
        self._context_tokens = context_tokens
        self._baselines: dict[tuple[str, str], float] = {}

    async def bid(self, call: Call, cue: Cue) -> Bid:
        # All at the first bid, since each would push the transcript out of the server's cache.
        for agent in (*cue.crew, cue.agent):
            if _key(cue, agent) not in self._baselines:
                bare = replace(cue, agent=agent, lines=())
                self._baselines[_key(cue, agent)] = await self._likelihood(call, bare)
        lift = await self._likelihood(call, cue) - self._baselines[_key(cue, cue.agent)]
        return Bid(agent=cue.agent.id, score=score(cue, lift))

    async def _likelihood(self, call: Call, cue: Cue) -> float:
        prompt = prompts.bid_prompt(cue, self._context_tokens)
        text = await call.render(prompt) + prompt.opener
        return await call.logprob(text, prompts.calling(cue.agent), tokens=_TOKENS_WEIGHED)


def score(cue: Cue, lift: float) -> int:
    """`lift` is the natural logarithm of how many times likelier the agent has become."""
    unanswered = takewhile(lambda line: line.speaker != cue.agent.name, reversed(cue.lines))
    silent_turns = min(sum(not line.human for line in unanswered), _SILENT_TURNS_COUNTED)
    logit = _FACILITATOR_LOGIT if cue.agent.facilitates else _AGENT_LOGIT
    logit += lift / _LIFT_PER_LOGIT + silent_turns * _LOGIT_PER_SILENT_TURN
    value = round(50 + 50 * math.tanh(logit / 2))
    human_waits = bool(cue.lines) and cue.lines[-1].human and not cue.agent.facilitates
    return max(value, _LEAST_FOR_A_HUMAN) if human_waits else value


def _key(cue: Cue, agent: Agent) -> tuple[str, str]:
    return cue.debate_id, prompts.calling(agent)
