"""How each event changes a debate. Replaying, resuming and running all come through here.

The reducer reads an event's fields and never its prose: whatever takes judgement was judged by a
model and stored. A human's event may land between any two of the runner's, so nothing here assumes
a phase.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from functools import reduce
from typing import Any, assert_never

from bcrew_engine.answer.matrix import with_weights
from bcrew_engine.answer.record import Gap, is_final
from bcrew_engine.debate import events as e
from bcrew_engine.debate import ledger
from bcrew_engine.debate.outcome import DecisionOffer, Outcome, Vote
from bcrew_engine.debate.state import (
    AgentFailure,
    Answer,
    ButtonPost,
    Debate,
    Ending,
    Idea,
    Message,
    News,
    OnScreen,
    Outgoing,
    Phase,
    Retraction,
    Speech,
    Verdict,
)
from bcrew_engine.text import count_words
from bcrew_engine.types import Bid, Document, Usage

TURNS_AFTER_REPLY = 3
FAILURES_TO_BENCH = 3
_TURNS_BEFORE_PROPOSING_AGAIN = 3
_NOTICE_STANDS = timedelta(minutes=1)
_LONG_REPLY_CHARS = 4_000


def replay(debate_id: str, log: Sequence[e.Event]) -> Debate:
    opened = log[0]
    assert isinstance(opened, e.DebateOpened)
    debate = Debate(debate_id, opened, opened.crew, opened.at, turns_left=opened.rules.max_turns)
    debate = replace(debate, documents=opened.documents, to_open=_openers(debate))
    return fold(_ending(debate, "turn_limit") if debate.is_silent else debate, log[1:])


def fold(debate: Debate, events: Iterable[e.Event]) -> Debate:
    """Apply `events` in order. After a `ReplyErased`, only `replay` gives the true state."""
    for event in events:
        debate = _apply(replace(debate, position=debate.position + 1, updated_at=event.at), event)
        if debate.deferred is not None and debate.phase in ("paused", "ended"):
            debate = debate if debate.awaited else _caught_up(debate)
    return debate


def _apply(debate: Debate, event: e.Event) -> Debate:
    match event:
        case e.DebateOpened():
            raise ValueError("a debate opens once")
        case e.HumanReplied():
            debate = debate if event.manner == "earlier" else _announce(debate, event)
            if debate.deferred is None:
                return _replied(debate, event)
            return replace(debate, deferred=(*debate.deferred, event))
        case e.RepliesDeferred():
            return replace(debate, deferred=debate.deferred or ())
        case e.ReplyErased():
            return _erased(_undeferred(debate), event.message_id)
        case e.ReplyRead():
            return _read(debate, event)
        case e.PauseRequested():
            return _pause_requested(_commanded(debate), event.at)
        case e.ContinueRequested():
            return _continued(_commanded(debate))
        case e.EndRequested():
            return _end_requested(_commanded(debate), event.reason)
        case e.AgentJoined() | e.AgentLeft():
            return _crew_changed(debate, event)
        case e.DecisionWeighed():
            return _weighed(debate, event)
        case e.CommandReceived():
            return replace(debate, commands=(*debate.commands, event))
        case e.CommandAnswered():
            left = tuple(it for it in debate.commands if it.message_id != event.message_id)
            return _announce(replace(debate, commands=left), event)
        case e.VoteOpened():
            return _announce(replace(debate, vote=Vote(debate.position, event.options)), event)
        case e.VoteCast():
            vote = debate.vote and debate.vote.with_ballot(event)
            return _announce(replace(debate, vote=vote), event)
        case e.OutcomeDecided():
            debate = replace(debate, outcome=Outcome(debate.position, event))
            return _announce(debate, event) if event.announce else debate
        case e.ReviewAsked():
            if not debate.outcome or debate.outcome.position != event.outcome:
                return debate  # A new decision came first.
            return _announce(replace(debate, outcome=replace(debate.outcome, asked=True)), event)
        case e.ButtonPressed():
            posts = (
                replace(it, pressed=it.pressed or event) if it.id == event.post_id else it
                for it in debate.button_posts
            )
            return _announce(replace(debate, button_posts=tuple(posts)), event)
        case e.ButtonsRemoved():
            kept = tuple(it for it in debate.button_posts if it.id != event.post_id)
            return replace(debate, button_posts=kept)
        case e.ThreadClosed():
            return _thread_closed(_stop_awaiting(debate), event.at)
        case e.ThreadReopened():
            return replace(debate, thread_closed=False)
        case e.SpeechStarted():
            return _started(debate, event)
        case e.SpeechPosted():
            live = replace(_live(debate), post_ids=event.post_ids)
            return _appeared(replace(debate, live=live), live, event)
        case e.SpeechFinished():
            return _finished(debate, event)
        case e.SpeechRetracted():
            return _settled(replace(debate, on_screen=None), Retraction(_live(debate)))
        case e.AgentsFailed():
            return _failed(debate, event)
        case e.FileTrimmed():
            return _announce(replace(debate, trimmed=debate.trimmed | {event.agent}), event)
        case e.RateLimited():
            return _announce(debate, event)
        case e.OptionsSeeded():
            return replace(debate, ledger=ledger.with_seeds(debate.ledger, event.options))
        case e.LedgerUpdated():
            return _ledger_updated(debate, event)
        case e.TalkRecapped():
            return replace(debate, recap=event.text, recapped=event.through)
        case e.QuestionsAsked():
            return _announce(replace(debate, asked=event.questions), event)
        case e.NotesWritten():
            return _noted(debate, event)
        case e.StageBegan():
            return _announce(_progressed(debate, stage=event.stage), event)
        case e.AnswerDrafted():
            return _progressed(debate, draft=event.text, draft_heard=event.heard)
        case e.DraftChallenged():
            return _progressed(debate, challenge=event.challenge)
        case e.OptionsFramed():
            return _progressed(debate, frame=event.frame)
        case e.OptionsScored():
            return _progressed(debate, scored=event.decision)
        case e.AnswerStepFailed():
            return _announce(_progressed(debate, failed=debate.ending.failed | {event.step}), event)
        case e.DecisionRecorded():
            return _decided(debate, event)
        case e.TalkRanOut():
            return _undeferred(_announce(_ending(_unanswered(debate, event.bids), "quiet"), event))
        case e.DebatePaused():
            return _caught_up(_paused(_unanswered(debate, event.bids), event))
        case e.DebateEnded():
            ended = replace(debate, phase="ended", reason=event.reason, summary_is_new=False)
            ended = replace(ended, verdict_is_new=False, ending=Ending())
            return _caught_up(_notify(ended, event, (event.type, event.reason)))
        case e.BudgetOverdrawn():
            return replace(debate, overdrawn=True)
        case e.TranscriptImported():
            return _imported(debate, event)
        case e.TokensSpent() | e.HumanInquired():
            return _spent(debate, event.calls)
        case e.StoreTested():
            return debate
        case e.Shown():
            return _shown(debate, event)
        case _:
            assert_never(event)


def _replied(debate: Debate, reply: e.HumanReplied) -> Debate:
    """What a reply does depends on its syntax, and on whether a human has stopped the debate.

    `//` aside, or any reply after a human's pause or end: nothing. It is read at the ending.
    `@agent` or `!bcrew ask`: it steers now, and is read in the background.
    Piped in: it steers now, but the next speech awaits its reading, for the addressee.
    Anything else: the next speech awaits its reading, and `_read` does what that says.
    """
    if reply.manner == "ask":
        debate = _stop_awaiting(debate)
    awaited = reply.read == "first" and not _is_held(debate, reply)
    debate = replace(
        debate,
        messages=(*debate.messages, reply),
        replies=(*debate.replies, len(debate.messages) + 1),
        reply_ids=(*debate.reply_ids, reply.message_id),
        documents=(*debate.documents, *_documents_in(reply)),
        unread=debate.unread + (reply.message_id,) * (reply.read != "never"),
        awaited=debate.awaited + (reply.message_id,) * awaited,
    )
    if reply.manner == "review" and debate.outcome:
        return replace(debate, outcome=replace(debate.outcome, reply_id=reply.message_id))
    return debate if awaited and not reply.piped else _steer(debate, reply)


def _documents_in(reply: e.HumanReplied) -> tuple[Document, ...]:
    """A very long reply counts as one, so that a prompt can hold just the passages that matter."""
    if len(reply.text) <= _LONG_REPLY_CHARS:
        return reply.documents
    return (*reply.documents, Document(name=f"{reply.author.name}'s long reply", text=reply.text))


def _read(debate: Debate, event: e.ReplyRead) -> Debate:
    if event.message_id not in debate.unread:
        return debate
    reply = debate.reply(event.message_id)
    obeyed = reply.message_id in debate.awaited and not reply.piped
    intent = event.reading.intent if event.reading and obeyed else "input"
    changes: dict[str, object] = {"manner": "aside"} if intent == "chatter" else {}
    if reply.text:
        addressee = reply.addressee or (event.addressee if reply.read == "first" else None)
        changes |= {"reading": event.reading, "addressee": addressee}
    read, number = reply.model_copy(update=changes), debate.number_of(reply.message_id)
    messages = (*debate.messages[: number - 1], read, *debate.messages[number:])
    debate = replace(_no_longer_unread(debate, reply.message_id), messages=messages)
    if intent == "pause":
        return _pause_requested(debate, event.at)
    if intent == "end":
        return _end_requested(debate, "user")
    return _steer(debate, read) if obeyed else debate


def _erased(debate: Debate, message_id: str) -> Debate:
    # Drafts have seen the reply. A turn that people are reading is left to finish.
    finishing = debate.live and debate.live.kind in ("opening", "turn")
    steers, erasures = debate.steers + (not finishing), debate.erasures + 1
    if debate.answer:
        debate = replace(debate, answer=replace(debate.answer, predates_erasure=True))
    if not debate.ending.answered:
        debate = replace(debate, ending=Ending(status_post_ids=debate.ending.status_post_ids))
    return replace(_no_longer_unread(debate, message_id), steers=steers, erasures=erasures)


def _no_longer_unread(debate: Debate, message_id: str) -> Debate:
    def without(ids: tuple[str, ...]) -> tuple[str, ...]:
        index = ids.index(message_id) if message_id in ids else len(ids)
        return ids[:index] + ids[index + 1 :]

    return replace(debate, unread=without(debate.unread), awaited=without(debate.awaited))


def _undeferred(debate: Debate) -> Debate:
    """The replies that were deferred take effect."""
    return reduce(_replied, debate.deferred or (), replace(debate, deferred=None))


def _caught_up(debate: Debate) -> Debate:
    """The crew has answered the replies so far, or stopped. It turns to any that were deferred."""
    return _undeferred(replace(debate, answered_replies=len(debate.replies)))


def _commanded(debate: Debate) -> Debate:
    """A command overrules the replies before it, waits for no lull, and always gets its notice."""
    return _caught_up(replace(_stop_awaiting(_undeferred(debate)), told={}))


def _stop_awaiting(debate: Debate) -> Debate:
    """Replies that came before a command count as input now, so that they cannot undo it later."""
    for reply in map(debate.reply, debate.awaited):
        debate = debate if reply.piped else _steer(debate, reply)
    return replace(debate, awaited=())


def _steer(debate: Debate, reply: e.HumanReplied) -> Debate:
    if _is_held(debate, reply) or reply.manner in ("aside", "earlier", "review"):
        return debate
    least = min(TURNS_AFTER_REPLY, debate.opened.rules.max_turns)
    return replace(_woken(debate), turns_left=max(debate.turns_left, least))


def _is_held(debate: Debate, reply: e.HumanReplied) -> bool:
    """After a human's own pause or end, only a command starts the crew."""
    return debate.reason == "user" and reply.manner != "ask"


def _pause_requested(debate: Debate, at: datetime) -> Debate:
    return _paused(_steered(debate), e.DebatePaused(at=at, reason="user"))


def _thread_closed(debate: Debate, at: datetime) -> Debate:
    closed = replace(debate, thread_closed=True)
    return _pause_requested(closed, at) if debate.phase in ("running", "ending") else closed


def _continued(debate: Debate) -> Debate:
    # Set, not added: two people who both click Continue mean it once.
    granted = replace(debate, turns_left=debate.opened.rules.max_turns)
    if debate.phase == "running":
        return replace(granted, failures={}, skipped=frozenset(), benched=frozenset())
    return _woken(granted)


def _woken(debate: Debate) -> Debate:
    if debate.is_silent:
        return _ending(_steered(debate), "turn_limit")
    told_to_go_on = debate.turns_taken + _TURNS_BEFORE_PROPOSING_AGAIN
    unopened = not any(isinstance(message, Speech) for message in debate.messages)
    return replace(
        _steered(debate),
        phase="running",
        reason=None,
        to_open=_openers(debate) if unopened else debate.to_open,
        questions_from=len(debate.messages),
        conclude_from=told_to_go_on if debate.reason == "facilitator" else debate.conclude_from,
        failures={},
        skipped=frozenset(),
        benched=frozenset(),
        few_accepted=debate.few_accepted or debate.reason == "few_agents",
    )


def _end_requested(debate: Debate, reason: e.Reason) -> Debate:
    summing_up = (
        debate.summary_is_new
        or debate.ending.stage
        or (debate.live and debate.live.kind == "summary")
    )
    under_way = debate.phase == "ending" and (summing_up or debate.reason == reason)
    return replace(debate, reason=reason) if under_way else _ending(_steered(debate), reason)


def _ending(debate: Debate, reason: e.Reason) -> Debate:
    return replace(debate, phase="ending", reason=reason)


def _crew_changed(debate: Debate, event: e.AgentJoined | e.AgentLeft) -> Debate:
    others = tuple(agent for agent in debate.crew if agent.id != event.agent.id)
    crew = (*others, event.agent) if isinstance(event, e.AgentJoined) else others
    changed = _announce(replace(debate, crew=crew), event)
    # Only an agent that leaves can outdate anything: the speech on show, or the next.
    another_speaks = debate.live and debate.live.agent.id != event.agent.id
    if isinstance(event, e.AgentJoined) or another_speaks or debate.phase != "running":
        return changed
    return replace(changed, steers=debate.steers + 1)


def _steered(debate: Debate) -> Debate:
    # Whoever steers has stopped reading.
    return replace(
        debate,
        steers=debate.steers + 1,
        on_screen=None,
        summary_is_new=False,
        verdict_is_new=False,
        ending=Ending(),
    )


def _paused(debate: Debate, pause: e.DebatePaused) -> Debate:
    phase: Phase = "ended" if debate.phase == "ended" else "paused"
    paused = replace(debate, phase=phase, reason=pause.reason, fault=pause.fault)
    cause = pause.fault and pause.fault.cause
    return _notify(paused, pause, (pause.type, pause.reason, pause.budget, cause))


def _started(debate: Debate, event: e.SpeechStarted) -> Debate:
    agent = debate.agent(event.speaker)
    live = Speech(debate.position, agent, event.kind, event.at, event.bids, event.heard)
    return replace(
        _with_bids(debate, event.bids),
        live=live,
        live_index=len(debate.messages),
        on_screen=OnScreen(live.position),
    )


def _finished(debate: Debate, event: e.SpeechFinished) -> Debate:
    speech = replace(
        _live(debate),
        text=event.text,
        interrupted=event.interrupted,
        by_code=event.by_code,
    )
    if speech.kind == "answer":
        return _answered(debate, speech)
    before, after = debate.messages[: debate.live_index], debate.messages[debate.live_index :]
    debate = replace(
        _settled(debate, speech),
        messages=(*before, speech, *after),
        replies=tuple(n + (n > len(before)) for n in debate.replies) if after else debate.replies,
        told={},
        on_screen=debate.on_screen and replace(debate.on_screen, words=count_words(speech.text)),
    )
    if speech.kind == "summary":
        return replace(debate, summary_is_new=debate.phase == "ending", verdict_is_new=False)
    used = 0 if speech.interrupted else 1
    debate = replace(
        debate,
        turns_taken=debate.turns_taken + used,
        # If it is off the screen, a human has steered since it began: their turns stay whole.
        turns_left=debate.turns_left - (used if debate.on_screen else 0),
        to_open=tuple(agent for agent in debate.to_open if agent != speech.agent.id),
        failures={key: n for key, n in debate.failures.items() if key[0] != speech.agent.id},
        skipped=frozenset(),
        overdrawn=False,
    )
    heard_all = debate.on_screen and not debate.awaited
    return _caught_up(debate) if used and (heard_all or debate.deferred is not None) else debate


def _answered(debate: Debate, speech: Speech) -> Debate:
    """The answer is shown like a speech, but it is not one of the messages."""
    answer = Answer(speech.text, speech.heard, debate.ending.challenge)
    answered = _progressed(_settled(debate, speech), answered=debate.phase == "ending")
    return replace(answered, answer=answer, on_screen=None, told={})


def _noted(debate: Debate, notes: e.NotesWritten) -> Debate:
    if not notes.agent:
        return debate
    ideas = (Idea(text, notes.agent, notes.name) for text in notes.ideas)
    return replace(
        debate, notes=debate.notes | {notes.agent: notes}, noted_ideas=(*debate.noted_ideas, *ideas)
    )


def _progressed(debate: Debate, **changes: Any) -> Debate:
    return replace(debate, ending=replace(debate.ending, **changes))


def _unanswered(debate: Debate, bids: tuple[Bid, ...]) -> Debate:
    return replace(_with_bids(debate, bids), last_bids=bids or debate.last_bids)


def _decided(debate: Debate, event: e.DecisionRecorded) -> Debate:
    outcome = event.decision or event.gap
    assert outcome
    heard = len(debate.messages) if event.heard is None else event.heard
    news = verdict = Verdict(outcome, debate.summary, heard)
    failed = isinstance(outcome, Gap) and not is_final(outcome)
    if debate.verdict and debate.decision and failed and not debate.ending.answered:
        # A failure is no reason to lose the decision that there was, unless the answer is new.
        news, verdict = replace(news, standing=debate.decision), debate.verdict
    return _announce(replace(debate, verdict=verdict, verdict_is_new=True), news)


def _weighed(debate: Debate, event: e.DecisionWeighed) -> Debate:
    decision = debate.decision
    names = [criterion.name for criterion in decision.criteria] if decision else []
    if not debate.verdict or not decision or set(names) != set(event.weights):
        return debate  # A new decision came first.
    outcome = with_weights(decision, [event.weights[name] for name in names])
    verdict = replace(debate.verdict, outcome=outcome, weighed=True)
    debate = replace(debate, verdict=verdict)
    return _announce(debate, verdict) if event.announce else debate


def _settled(debate: Debate, outcome: Speech | Retraction) -> Debate:
    # It goes first: whatever is in the outbox came after the speech had begun.
    first = Outgoing(_live(debate).position, outcome)
    return replace(debate, live=None, outbox=(first, *debate.outbox))


def _shown(debate: Debate, event: e.Shown) -> Debate:
    if event.position:
        outbox = tuple(it for it in debate.outbox if it.position != event.position)
        return replace(debate, outbox=outbox)
    shown, rest = debate.outbox[0], replace(debate, outbox=debate.outbox[event.count :])
    match news := shown.news:
        case e.StageBegan() if event.post_ids and debate.ending.stage:
            return _progressed(rest, status_post_ids=event.post_ids)
        case e.DebatePaused() | e.VoteOpened() | DecisionOffer() if event.post_ids:
            post = ButtonPost(event.post_ids[-1], shown)
            return replace(rest, button_posts=(*rest.button_posts, post))
        case Speech():
            posts = rest.speech_posts | dict.fromkeys(event.post_ids, news)
            return _appeared(replace(rest, speech_posts=posts), news, event)
    return rest


def _appeared(debate: Debate, speech: Speech, event: e.BaseEvent) -> Debate:
    on_screen = debate.on_screen
    if not on_screen or on_screen.position != speech.position or on_screen.since:
        return debate
    return replace(debate, on_screen=replace(on_screen, since=event.at))


def _with_bids(debate: Debate, bids: Sequence[Bid]) -> Debate:
    answered = {(bid.agent, "bid") for bid in bids}
    failures = {key: count for key, count in debate.failures.items() if key not in answered}
    withdrawn = {bid.withdraws for bid in bids if bid.withdraws}
    return replace(
        debate, failures=failures, ledger=ledger.with_withdrawn(debate.ledger, withdrawn)
    )


def _ledger_updated(debate: Debate, update: e.LedgerUpdated) -> Debate:
    kept = reduce(ledger.with_findings, update.speeches, debate.ledger)
    kept = ledger.with_withdrawn(kept, update.withdrawn_objections)
    kept = ledger.with_answers(kept, update.answered_questions, update.corrected_guesses)
    return replace(debate, ledger=replace(kept, through=max(kept.through, update.through)))


def _failed(debate: Debate, event: e.AgentsFailed) -> Debate:
    failed = frozenset(event.agents)
    counts = {agent: debate.failures.get((agent, event.stage), 0) + 1 for agent in failed}
    out = {agent for agent in failed if event.fault.lasting or counts[agent] >= FAILURES_TO_BENCH}
    mute = failed if event.stage == "speech" else frozenset()
    debate = replace(
        debate,
        failures=debate.failures | {(agent, event.stage): counts[agent] for agent in failed},
        skipped=debate.skipped | mute,
        to_open=tuple(agent for agent in debate.to_open if agent not in mute),
        benched=debate.benched | out,
        fault=event.fault,
    )
    if debate.phase == "running" and not debate.active:
        return debate  # The pause that follows names the cause.
    agents = tuple(agent for agent in debate.crew if agent.id in failed)
    failure = AgentFailure(agents, event.fault, out == failed)
    gist = event.type, failed, event.fault.cause, failure.benched
    return _notify(debate, failure, gist) if agents else debate


def _imported(debate: Debate, event: e.TranscriptImported) -> Debate:
    agents = {agent.id: agent for agent in (*event.former, *debate.crew)}
    messages: list[Message] = [
        it
        if isinstance(it, e.HumanReplied)
        else Speech(-n, agents[it.speaker], it.kind, it.at, (), n, it.text, it.interrupted)
        for n, it in enumerate(event.messages)
    ]
    speeches = [it for it in messages if isinstance(it, Speech)]
    heard = len(messages) if event.answered_after is None else event.answered_after
    replies = {n: it for n, it in enumerate(messages, 1) if isinstance(it, e.HumanReplied)}
    return replace(
        debate,
        phase="ended" if event.answer or any(it.kind == "summary" for it in speeches) else "paused",
        answer=Answer(event.answer, heard) if event.answer else None,
        notes={notes.agent: notes for notes in event.notes},
        noted_ideas=tuple(map(Idea, event.ideas)),
        asked=(),
        reason="user",
        messages=tuple(messages),
        replies=tuple(replies),
        reply_ids=tuple(it.message_id for it in replies.values()),
        answered_replies=len(replies),
        documents=(*debate.documents, *(it for r in replies.values() for it in _documents_in(r))),
        turns_taken=sum(it.kind != "summary" and not it.interrupted for it in speeches),
        to_open=() if speeches else debate.to_open,
    )


def _spent(debate: Debate, calls: Iterable[Usage]) -> Debate:
    spent = dict(debate.spent)
    for call in calls:
        spent[call.model] = spent[call.model] + call if call.model in spent else call
    return replace(debate, spent=spent)


def _announce(debate: Debate, news: News) -> Debate:
    return replace(debate, outbox=(*debate.outbox, Outgoing(debate.position, news)))


def _notify(debate: Debate, notice: News, gist: tuple[object, ...]) -> Debate:
    """Announce a notice that every further reply might bring about again."""
    last = debate.told.get(gist)
    if last and debate.updated_at - last < _NOTICE_STANDS:
        again = Outgoing(debate.position, notice, repeats=True)
        return replace(debate, outbox=(*debate.outbox, again))
    if len(debate.replies) > debate.answered_replies:
        debate = replace(debate, told=debate.told | {gist: debate.updated_at})
    return _announce(debate, notice)


def _openers(debate: Debate) -> tuple[str, ...]:
    opening = debate.opened.rules.opening
    return tuple(agent.id for agent in debate.crew if opening and not agent.facilitates)


def _live(debate: Debate) -> Speech:
    assert debate.live, "the log has no speech under way"
    return debate.live
