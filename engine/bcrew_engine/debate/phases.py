"""How a debate pauses, wakes and begins to end, and tells the humans. Part of the reducer."""

from dataclasses import replace
from datetime import datetime, timedelta

from bcrew_engine.debate import events as e
from bcrew_engine.debate.state import Debate, Ending, News, Outgoing, Phase, Speech

_TURNS_BEFORE_PROPOSING_AGAIN = 3
_NOTICE_STANDS = timedelta(minutes=1)


def pause_requested(debate: Debate, at: datetime) -> Debate:
    return paused(steered(debate), e.DebatePaused(at=at, reason="user"))


def thread_closed(debate: Debate, at: datetime) -> Debate:
    closed = replace(debate, thread_closed=True)
    return pause_requested(closed, at) if debate.phase in ("running", "ending") else closed


def continued(debate: Debate) -> Debate:
    # Set, not added: two people who both click Continue mean it once.
    granted = replace(debate, turns_left=debate.opened.rules.max_turns, last_grant=("", 0))
    if debate.phase == "running":
        return replace(granted, failures={}, skipped=frozenset(), benched=frozenset())
    return woken(granted)


def woken(debate: Debate) -> Debate:
    if debate.is_silent:
        return begin_ending(steered(debate), "turn_limit")
    told_to_go_on = debate.turns_taken + _TURNS_BEFORE_PROPOSING_AGAIN
    unopened = not any(isinstance(message, Speech) for message in debate.messages)
    return replace(
        steered(debate),
        phase="running",
        reason=None,
        to_open=openers(debate) if unopened else debate.to_open,
        questions_from=len(debate.messages),
        conclude_from=told_to_go_on if debate.reason == "facilitator" else debate.conclude_from,
        failures={},
        skipped=frozenset(),
        benched=frozenset(),
        few_accepted=debate.few_accepted or debate.reason == "few_agents",
    )


def end_requested(debate: Debate, reason: e.Reason) -> Debate:
    summing_up = (
        debate.summary_is_new
        or debate.ending.stage
        or (debate.live and debate.live.kind == "summary")
    )
    under_way = debate.phase == "ending" and (summing_up or debate.reason == reason)
    if under_way:
        return replace(debate, reason=reason)
    # The answer takes up any question that is still open.
    return begin_ending(replace(steered(debate), unanswered=()), reason)


def begin_ending(debate: Debate, reason: e.Reason) -> Debate:
    return replace(debate, phase="ending", reason=reason)


def steered(debate: Debate) -> Debate:
    # Whoever steers has stopped reading.
    return replace(
        debate,
        steers=debate.steers + 1,
        on_screen=None,
        summary_is_new=False,
        verdict_is_new=False,
        ending=Ending(),
    )


def paused(debate: Debate, pause: e.DebatePaused) -> Debate:
    phase: Phase = "ended" if debate.phase == "ended" else "paused"
    reason = debate.reason if pause.keeps_reason else pause.reason
    stopped = replace(debate, phase=phase, reason=reason, fault=pause.fault, unanswered=())
    cause = pause.fault and pause.fault.cause
    return notify(stopped, pause, (pause.type, pause.reason, pause.budget, cause))


def announce(debate: Debate, news: News) -> Debate:
    return replace(debate, outbox=(*debate.outbox, Outgoing(debate.position, news)))


def notify(debate: Debate, notice: News, gist: tuple[object, ...]) -> Debate:
    """Announce a notice that every further reply might bring about again."""
    last = debate.told.get(gist)
    if last and debate.updated_at - last < _NOTICE_STANDS:
        again = Outgoing(debate.position, notice, repeats=True)
        return replace(debate, outbox=(*debate.outbox, again))
    if len(debate.replies) > debate.answered_replies:
        debate = replace(debate, told=debate.told | {gist: debate.updated_at})
    return announce(debate, notice)


def openers(debate: Debate) -> tuple[str, ...]:
    opening = debate.opened.rules.opening
    return tuple(agent.id for agent in debate.crew if opening and not agent.facilitates)
