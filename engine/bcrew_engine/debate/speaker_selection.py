"""Who speaks next.

1. The agent that a human addressed, or for a question to nobody by name, the highest bid.
2. The facilitator, if it bid 80 or more or the debate has stalled, unless it gave one of the last
   two speeches.
3. The agent that the last speech asked a question, unless those two have had the last three turns.
4. The highest bid above 20, leaving out whoever spoke last unless a human has written since.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from random import Random
from typing import Literal

from bcrew_engine.debate.addressing import Question, closing_question
from bcrew_engine.debate.events import HumanReplied, Reason
from bcrew_engine.debate.state import Debate, Speech
from bcrew_engine.text import word_runs
from bcrew_engine.types import FACILITATOR, Agent, Bid, Fault

STEP_IN_SCORE = 80
QUIET_SCORE = 20
_LONG_SILENCE_TURNS = 4
_LIFT_PER_TURN = 10
_STALL_TURNS = 3
_COPIED_SHARE = 0.5
"""A speech is a copy if more than this share of its three-word runs are in an earlier one."""

Job = Literal[
    "open",  # a first position, written without seeing the other agents'
    "speak",
    "answer",  # a human addressed this agent
    "unstick",  # the facilitator restarts a stalled debate
    "sum_up",
]


@dataclass(frozen=True)
class Grant:
    """An agent gets the floor."""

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
    """Nobody wants the floor."""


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


def questioned(debate: Debate) -> Agent | None:
    """The first agent that owes an answer and can give it."""
    ready, questions = _ready(debate), map(debate.reply, debate.unanswered)
    return next((ready[it.addressee] for it in questions if it.addressee in ready), None)


def bidders(debate: Debate) -> tuple[Agent, ...]:
    """Everyone who could get the floor."""
    last = debate.recent()[-1:]
    spoke = {message.agent.id for message in last if isinstance(message, Speech)}
    return tuple(agent for agent in debate.active if agent.id not in spoke)


def give_floor(debate: Debate, bids: Sequence[Bid], rng: Random) -> Grant | Pause | Quiet:
    """The rules that need bids."""
    if debate.unanswered and bids:
        best = max(bids, key=lambda it: _fitness_to_answer(it, debate, rng))
        return Grant(debate.agent(best.agent), "answer", _point(best))
    may_conclude = debate.turns_taken >= debate.conclude_from
    by_agent = {bid.agent: bid for bid in bids if may_conclude or bid.move != "conclude"}
    scores = {
        a.id: _discounted(by_agent[a.id], debate) for a in bidders(debate) if a.id in by_agent
    }
    if _facilitator_may_step_in(debate):
        if scores.get(FACILITATOR, 0) >= STEP_IN_SCORE:
            return _won(debate, by_agent[FACILITATOR])
        if _stalled(debate):
            return Grant(debate.facilitator, "unstick")
    if asked := _asked(debate):
        return Grant(debate.agent(asked), "speak", _point(by_agent.get(asked)))
    if highest := _highest(debate, scores, rng):
        return _won(debate, by_agent[highest])
    question = _open_question(debate)
    return Pause("question", question) if question else Quiet()


def _fitness_to_answer(bid: Bid, debate: Debate, rng: Random) -> tuple[bool, bool, int, float]:
    """However low the bids, someone answers."""
    return bid.agent not in debate.skipped, bid.move != "conclude", bid.score, rng.random()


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


def _discounted(bid: Bid, debate: Debate) -> float:
    """The score, halved for each time that the point was made, or that its agent said nothing new.

    What came before the humans last wrote counts once at most: they may have asked to hear it.
    """
    speeches = debate.recent_speeches()
    older = len(speeches) - _speeches_since_reply(debate)
    made = [_makes_point(speech, bid.point) for speech in speeches]
    own = (speech for speech in reversed(speeches[older:]) if speech.agent.id == bid.agent)
    repeats = len(list(takewhile(lambda speech: _is_repeat(speech, speeches, debate), own)))
    return bid.score * 0.5 ** max(any(made[:older]) + sum(made[older:]), repeats)


def _stalled(debate: Debate) -> bool:
    """Nothing new for several turns, with no word from a human or the facilitator."""
    speeches = debate.recent_speeches()
    return _speeches_since_reply(debate) >= _STALL_TURNS and all(
        not speech.agent.facilitates and _is_repeat(speech, speeches, debate)
        for speech in speeches[-_STALL_TURNS:]
    )


def _speeches_since_reply(debate: Debate) -> int:
    return len(list(takewhile(lambda it: isinstance(it, Speech), reversed(debate.recent()))))


def _is_repeat(speech: Speech, speeches: Sequence[Speech], debate: Debate) -> bool:
    """The ledger's model finds paraphrases. Code finds copies, which a looping model would miss."""
    numbered = zip(range(len(debate.messages), 0, -1), reversed(debate.messages), strict=True)
    if next(number for number, it in numbered if it is speech) in debate.ledger.repeats:
        return True
    runs = word_runs(speech.text)
    return any(
        _makes_point(earlier, speech.point)
        or len(runs & word_runs(earlier.text)) > _COPIED_SHARE * len(runs)
        for earlier in takewhile(lambda it: it is not speech, speeches)
        if not earlier.interrupted
    )


def _makes_point(speech: Speech, point: str) -> bool:
    """Word for word, in its text or in its bid."""
    runs = word_runs(point)
    said = runs <= word_runs(speech.text) or runs <= word_runs(speech.point)
    return bool(runs) and said and not speech.interrupted


def _open_question(debate: Debate) -> str | None:
    """The newest question to the humans since one last wrote, from the ledger or by its syntax."""
    if filed := [it for it in debate.ledger.questions if it.number > debate.questions_from]:
        return filed[-1].text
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
