"""What happens next in a debate, given only its state."""

from dataclasses import dataclass
from datetime import datetime

from bcrew_engine.answer.record import is_final
from bcrew_engine.debate.events import Reason
from bcrew_engine.debate.speaker_selection import Grant, Pause, addressed, bidders, questioned
from bcrew_engine.debate.state import Debate, Speech
from bcrew_engine.types import Agent

_FEW_AGENTS = 2


@dataclass(frozen=True)
class Retract:
    """A runner died in the middle of a speech."""


@dataclass(frozen=True)
class Show:
    """There is news in the outbox."""


@dataclass(frozen=True)
class AwaitLull:
    """Replies are coming in a burst."""


@dataclass(frozen=True)
class AwaitReadings:
    """What comes next depends on what these replies mean."""

    message_ids: tuple[str, ...]


@dataclass(frozen=True)
class Open:
    agents: tuple[Agent, ...]
    """The first speaks now. The others need not hear it, so they can be writing already."""


@dataclass(frozen=True)
class CollectBids:
    agents: tuple[Agent, ...]


@dataclass(frozen=True)
class SumUp:
    pass


@dataclass(frozen=True)
class WriteAnswer:
    """The answer, and then its record."""


@dataclass(frozen=True)
class End:
    reason: Reason
    summed_up: bool


@dataclass(frozen=True)
class Rest:
    """Nothing is left to do, except perhaps commands that are being carried out."""


Step = (
    Retract
    | Show
    | AwaitLull
    | AwaitReadings
    | Open
    | CollectBids
    | Grant
    | Pause
    | SumUp
    | WriteAnswer
    | End
    | Rest
)


def next_step(debate: Debate, *, in_burst: bool = False) -> Step:
    if debate.live:
        return Retract()
    if in_burst and (debate.phase, debate.reason) != ("ending", "user"):
        return AwaitLull()
    if debate.outbox:
        return Show()
    if debate.awaited:
        return AwaitReadings(debate.awaited)
    if debate.phase == "ending":
        return _ending(debate)
    if debate.is_stopped:
        return _one_answer(debate) if debate.unanswered else Rest()
    return _obstacle(debate) or _turn(debate)


def reading_left_s(debate: Debate, pace_wpm: int, now: datetime) -> float:
    """How long a reader still needs for the last speech."""
    shown = debate.on_screen
    if not pace_wpm or not shown or not shown.since:
        return 0
    return max(0, shown.words * 60 / pace_wpm - (now - shown.since).total_seconds())


def answer_stands(debate: Debate) -> bool:
    """The ending that is under way has given one, or there is an earlier one that still holds."""
    answer = debate.answer
    holds = answer and not answer.predates_erasure and _nothing_since(debate, answer.heard)
    return debate.ending.answered or bool(holds)


def _obstacle(debate: Debate) -> Pause | None:
    arguing = {agent.id for agent in debate.active if not agent.facilitates}
    if not debate.active or (arguing and arguing <= debate.skipped):
        return Pause("provider", fault=debate.fault)
    if debate.benched and len(debate.active) <= _FEW_AGENTS and not debate.few_accepted:
        return Pause("few_agents")
    return Pause("turn_limit") if debate.turns_left <= 0 and not debate.unanswered else None


def _one_answer(debate: Debate) -> Step:
    if agent := questioned(debate):
        return Grant(agent, "answer")
    agents = bidders(debate)
    return CollectBids(agents) if agents else Grant(debate.facilitator, "answer")


def _turn(debate: Debate) -> Step:
    if debate.unanswered:
        return _one_answer(debate)
    if agent := addressed(debate):
        return Grant(agent, "answer")
    openers = tuple(agent for agent in debate.active if agent.id in debate.to_open)
    return Open(openers[: debate.turns_left]) if openers else CollectBids(bidders(debate))


def _ending(debate: Debate) -> Step:
    assert debate.reason
    if debate.unread and (debate.summary or debate.is_silent):
        # They may be no reason for another summary, and the scorers must not see a preference.
        return AwaitReadings(debate.unread)
    if debate.is_silent or debate.summary_is_new or _summary_stands(debate):
        if not _verdict_stands(debate):
            return WriteAnswer()
        tried = debate.ending.answered or (debate.is_silent and debate.verdict_is_new)
        return End(debate.reason, summed_up=debate.summary_is_new or tried)
    return SumUp()


def _summary_stands(debate: Debate) -> bool:
    summary = debate.summary
    if not summary or summary.by_code or max(summary.position, 0) < debate.edited_at:
        return False
    return _nothing_since(debate, summary.heard)


def _nothing_since(debate: Debate, heard: int) -> bool:
    """Whether nothing that could change the outcome has come after that many messages."""
    since = [
        it
        for it in debate.messages[heard:]
        if not isinstance(it, Speech) or not (it.kind == "summary" or it.on_the_side)
    ]
    if debate.reason == "quiet" and not debate.opened.joined:
        # A reply that moved no agent to speak has not changed the outcome.
        return not any(isinstance(message, Speech) for message in since)
    return not any(isinstance(message, Speech) or message.is_news for message in since)


def _verdict_stands(debate: Debate) -> bool:
    verdict = debate.verdict
    if debate.verdict_is_new:
        return True
    if not verdict or verdict.summary != debate.summary or debate.ending.stage:
        return False
    if (debate.is_silent or debate.answer) and not answer_stands(debate):
        return False
    # Ending a second time is how a human asks for what a failure left out.
    return debate.reason == "quiet" or is_final(verdict.outcome)
