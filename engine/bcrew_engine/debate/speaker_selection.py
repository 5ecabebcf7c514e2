"""Who speaks next.

1. The agent that a human addressed.
2. The facilitator, if it bid 80 or more or the debate has stalled, unless it gave one of the last
   two speeches.
3. The agent that the last speech asked a question, unless those two have had the last three turns.
4. The highest bid above 20, leaving out whoever spoke last unless a human has written since.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

from bcrew_engine.debate.addressing import Question, closing_question
from bcrew_engine.debate.events import HumanReplied, Reason
from bcrew_engine.debate.keeping import unexplored
from bcrew_engine.debate.novelty import discounted, stalled
from bcrew_engine.debate.state import Debate, Speech
from bcrew_engine.model import Job
from bcrew_engine.types import FACILITATOR, Agent, Bid, Fault

STEP_IN_SCORE = 80
QUIET_SCORE = 20
_LONG_SILENCE_TURNS = 4
_LIFT_PER_TURN = 10


@dataclass(frozen=True)
class Grant:
    agent: Agent
    job: Job
    point: str = ""


@dataclass(frozen=True)
class Pause:
    reason: Reason
    detail: str = ""
    fault: Fault | None = None


@dataclass(frozen=True)
class Quiet:
    pass


def addressed(debate: Debate) -> Agent | None:
    """Rule 1, which needs no bids. Agents answer in the order in which they were addressed."""
    waiting: dict[str | None, None] = {}
    for message in debate.recent():
        if isinstance(message, Speech):
            waiting.pop(message.agent.id, None)
        else:
            waiting[message.addressee] = None
    ready = _ready(debate)
    return next((ready[agent] for agent in waiting if agent in ready), None)


def bidders(debate: Debate) -> tuple[Agent, ...]:
    """Everyone who could get the floor."""
    last = debate.recent()[-1:]
    spoke = {message.agent.id for message in last if isinstance(message, Speech)}
    return tuple(agent for agent in debate.active if agent.id not in spoke)


def give_floor(debate: Debate, bids: Sequence[Bid], rng: Random) -> Grant | Pause | Quiet:
    """Rules 2 to 4."""
    may_conclude = debate.turns_taken >= debate.conclude_from
    by_agent = {bid.agent: bid for bid in bids if may_conclude or bid.move != "conclude"}
    scores = {a.id: discounted(by_agent[a.id], debate) for a in bidders(debate) if a.id in by_agent}
    if _facilitator_may_step_in(debate):
        if scores.get(FACILITATOR, 0) >= STEP_IN_SCORE:
            return _won(debate, by_agent[FACILITATOR])
        if stalled(debate):
            return Grant(debate.facilitator, "unstick", unexplored(debate.ledger))
    if asked := _asked(debate):
        return Grant(debate.agent(asked), "speak", _point(by_agent.get(asked)))
    if highest := _highest(debate, scores, rng):
        return _won(debate, by_agent[highest])
    question = _open_question(debate)
    return Pause("question", question) if question else Quiet()


def _won(debate: Debate, bid: Bid) -> Grant | Pause:
    if bid.move == "conclude":
        return Pause("facilitator", bid.point)
    return Grant(debate.agent(bid.agent), "speak", _point(bid))


def _point(bid: Bid | None) -> str:
    return bid.point if bid and bid.move not in ("pass", "conclude") else ""


def _ready(debate: Debate) -> dict[str | None, Agent]:
    return {agent.id: agent for agent in debate.active if agent.id not in debate.skipped}


def _facilitator_may_step_in(debate: Debate) -> bool:
    spoke = any(speech.agent.facilitates for speech in debate.recent_speeches()[-2:])
    return not spoke and FACILITATOR in _ready(debate)


def _asked(debate: Debate) -> str | None:
    speeches = debate.recent_speeches()[-3:]
    question = _question(debate, speeches[-1]) if speeches else None
    if not question or question.agent not in _ready(debate):
        return None
    pair = {speeches[-1].agent.id, question.agent}
    duel = len(speeches) == 3 and all(speech.agent.id in pair for speech in speeches)
    return None if duel else question.agent


def _highest(debate: Debate, scores: dict[str, float], rng: Random) -> str | None:
    def rank(agent: str) -> tuple[bool, float, float]:
        # An agent whose speech just failed goes last rather than out, or its failure would pass
        # for a lack of interest. Models give round scores, so ties are common.
        return agent not in debate.skipped, scores[agent] + _lift(debate, agent), rng.random()

    return max((agent for agent in scores if scores[agent] > QUIET_SCORE), key=rank, default=None)


def _lift(debate: Debate, agent: str) -> int:
    """Enough that a steady 65 passes two steady 90s after four turns without the floor."""
    speakers = [speech.agent.id for speech in reversed(debate.recent_speeches())]
    silent = speakers.index(agent) if agent in speakers else len(speakers)
    if agent == FACILITATOR or silent < _LONG_SILENCE_TURNS:
        return 0
    return _LIFT_PER_TURN * (silent - 1)


def _open_question(debate: Debate) -> str | None:
    unanswered = len(debate.messages) - debate.questions_from
    for message in reversed(debate.recent(unanswered) if unanswered else []):
        question = _question(debate, message) if isinstance(message, Speech) else None
        if question and not question.agent:
            return question.text
    return None


def _question(debate: Debate, speech: Speech) -> Question | None:
    humans = {said.author.name for said in debate.recent() if isinstance(said, HumanReplied)}
    return closing_question(
        speech.text, speech.agent, debate.crew, {debate.opened.opener.name, *humans} - {""}
    )
