"""How each event changes a debate. Replaying, resuming and running all come through here.

The reducer reads an event's fields and never its prose: whatever takes judgement was judged by a
model and stored. A human's event may land between any two of the runner's, so nothing here assumes
a phase.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any, assert_never

from bcrew_engine.answer.matrix import with_weights
from bcrew_engine.answer.record import Gap, is_final
from bcrew_engine.debate import events as e
from bcrew_engine.debate import ledger, phases, replies
from bcrew_engine.debate.outcome import DecisionOffer, Outcome, Vote
from bcrew_engine.debate.phases import announce
from bcrew_engine.debate.state import (
    AgentFailure,
    Answer,
    ButtonPost,
    Debate,
    Ending,
    Idea,
    Message,
    OnScreen,
    Outgoing,
    Retraction,
    Speech,
    Verdict,
)
from bcrew_engine.text import count_words
from bcrew_engine.types import Bid, Usage

FAILURES_TO_BENCH = 3
_WAITS_FOR_HUMANS = ("turn_limit", "facilitator", "question", "few_agents")
"""In a thread that the crew has joined, it goes on to its answer instead."""


def replay(debate_id: str, log: Sequence[e.Event]) -> Debate:
    opened = log[0]
    assert isinstance(opened, e.DebateOpened)
    debate = Debate(debate_id, opened, opened.crew, opened.at, turns_left=opened.rules.max_turns)
    debate = replace(debate, documents=opened.documents, to_open=phases.openers(debate))
    debate = replace(debate, asked=() if opened.joined else None)
    return fold(phases.begin_ending(debate, "turn_limit") if debate.is_silent else debate, log[1:])


def fold(debate: Debate, events: Iterable[e.Event]) -> Debate:
    """Apply `events` in order. After a `ReplyErased`, only `replay` gives the true state."""
    for event in events:
        debate = _apply(replace(debate, position=debate.position + 1, updated_at=event.at), event)
        if debate.deferred is not None and debate.is_stopped:
            debate = debate if debate.awaited else replies.caught_up(debate)
    return debate


def _apply(debate: Debate, event: e.Event) -> Debate:
    match event:
        case e.DebateOpened():
            raise ValueError("a debate opens once")
        case e.HumanReplied():
            debate = debate if event.manner == "earlier" else announce(debate, event)
            if debate.deferred is None:
                return replies.replied(debate, event)
            return replace(debate, deferred=(*debate.deferred, event))
        case e.RepliesDeferred():
            return replace(debate, deferred=debate.deferred or ())
        case e.ReplyErased():
            return replies.erased(replies.undeferred(debate), event)
        case e.ReplyRead():
            return replies.read(debate, event)
        case e.PauseRequested():
            return phases.pause_requested(replies.commanded(debate), event.at)
        case e.ContinueRequested():
            return phases.continued(replies.commanded(debate))
        case e.EndRequested():
            return phases.end_requested(replies.commanded(debate), event.reason)
        case e.AgentJoined() | e.AgentLeft():
            return _crew_changed(debate, event)
        case e.DecisionWeighed():
            return _weighed(debate, event)
        case e.CommandReceived():
            return replace(debate, commands=(*debate.commands, event))
        case e.CommandAnswered():
            left = tuple(it for it in debate.commands if it.message_id != event.message_id)
            return announce(replace(debate, commands=left), event)
        case e.VoteOpened():
            return announce(replace(debate, vote=Vote(debate.position, event.options)), event)
        case e.VoteCast():
            vote = debate.vote and debate.vote.with_ballot(event)
            return announce(replace(debate, vote=vote), event)
        case e.OutcomeDecided():
            debate = replace(debate, outcome=Outcome(debate.position, event))
            return announce(debate, event) if event.announce else debate
        case e.ReviewAsked():
            if not debate.outcome or debate.outcome.position != event.outcome:
                return debate  # A new decision came first.
            outcome = replace(debate.outcome, asked_at=event.at)
            return announce(replace(debate, outcome=outcome), event)
        case e.ButtonPressed():
            posts = (
                replace(it, pressed=it.pressed or event) if it.id == event.post_id else it
                for it in debate.button_posts
            )
            return announce(replace(debate, button_posts=tuple(posts)), event)
        case e.ButtonsRemoved():
            kept = tuple(it for it in debate.button_posts if it.id != event.post_id)
            return replace(debate, button_posts=kept)
        case e.ThreadClosed():
            return phases.thread_closed(replies.stop_awaiting(debate), event.at)
        case e.ThreadReopened():
            return replace(debate, thread_closed=False)
        case e.ThreadDeleted():
            return replace(debate, thread_deleted=True)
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
            return announce(replace(debate, trimmed=debate.trimmed | {event.agent}), event)
        case e.RateLimited():
            return announce(debate, event)
        case e.OptionsSeeded():
            return replace(debate, ledger=ledger.with_seeds(debate.ledger, event.options))
        case e.LedgerUpdated():
            return _ledger_updated(debate, event)
        case e.TalkRecapped():
            return replace(debate, recap=event.text, recapped=event.through)
        case e.QuestionsAsked():
            return announce(replace(debate, asked=event.questions), event)
        case e.NotesWritten():
            return _noted(debate, event)
        case e.SearchesCounted():
            return replace(debate, searches=debate.searches + event.count)
        case e.SearchSkipped():
            notices = debate.search_notices | {event.subject}
            return announce(replace(debate, search_notices=notices), event)
        case e.StageBegan():
            return announce(_progressed(debate, stage=event.stage), event)
        case e.AnswerDrafted():
            return _progressed(debate, draft=event.text, draft_heard=event.heard)
        case e.DraftChallenged():
            return _progressed(debate, challenge=event.challenge)
        case e.OptionsFramed():
            return _progressed(debate, frame=event.frame)
        case e.OptionsScored():
            return _progressed(debate, scored=event.decision)
        case e.AnswerStepFailed():
            return announce(_progressed(debate, failed=debate.ending.failed | {event.step}), event)
        case e.DecisionRecorded():
            return _decided(debate, event)
        case e.TalkRanOut():
            return replies.undeferred(
                announce(phases.begin_ending(_with_last_bids(debate, event.bids), "quiet"), event)
            )
        case e.DebatePaused() if debate.opened.joined and event.reason in _WAITS_FOR_HUMANS:
            ending = phases.begin_ending(_with_last_bids(debate, event.bids), event.reason)
            return replies.undeferred(ending)
        case e.DebatePaused():
            return replies.caught_up(phases.paused(_with_last_bids(debate, event.bids), event))
        case e.DebateEnded():
            ended = replace(debate, phase="ended", reason=event.reason, summary_is_new=False)
            ended = replace(ended, verdict_is_new=False, ending=Ending())
            return replies.caught_up(phases.notify(ended, event, (event.type, event.reason)))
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


def _crew_changed(debate: Debate, event: e.AgentJoined | e.AgentLeft) -> Debate:
    others = tuple(agent for agent in debate.crew if agent.id != event.agent.id)
    crew = (*others, event.agent) if isinstance(event, e.AgentJoined) else others
    changed = announce(replace(debate, crew=crew), event)
    # Only an agent that leaves can outdate anything: the speech on show, or the next.
    another_speaks = debate.live and debate.live.agent.id != event.agent.id
    if isinstance(event, e.AgentJoined) or another_speaks or debate.phase != "running":
        return changed
    return replace(changed, steers=debate.steers + 1)


def _started(debate: Debate, event: e.SpeechStarted) -> Debate:
    agent = debate.agent(event.speaker)
    live = Speech(debate.position, agent, event.kind, event.at, event.bids, event.heard)
    return replace(
        _with_bids(debate, event.bids),
        live=replace(live, on_the_side=debate.is_stopped and event.kind == "turn"),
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
        return _answered(debate, speech, event)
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
    # If it is off the screen, a human has steered since it began: their turns stay whole.
    spent = used if debate.on_screen and not speech.on_the_side else 0
    asked = debate.questions_for(speech.agent) if used else []
    answered = {it.message_id for it in asked if debate.number_of(it.message_id) <= speech.heard}
    debate = replace(
        debate,
        turns_taken=debate.turns_taken + used,
        turns_left=max(0, debate.turns_left - spent),
        unanswered=tuple(it for it in debate.unanswered if it not in answered),
        to_open=tuple(agent for agent in debate.to_open if agent != speech.agent.id),
        failures={key: n for key, n in debate.failures.items() if key[0] != speech.agent.id},
        skipped=frozenset(),
        overdrawn=False,
    )
    heard_all = debate.on_screen and not debate.awaited
    return (
        replies.caught_up(debate) if used and (heard_all or debate.deferred is not None) else debate
    )


def _answered(debate: Debate, speech: Speech, event: e.SpeechFinished) -> Debate:
    """The answer is shown like a speech, but it is not one of the messages."""
    answer = Answer(speech.text, speech.heard, debate.ending.challenge, citations=event.citations)
    answered = _progressed(_settled(debate, speech), answered=debate.phase == "ending")
    return replace(answered, answer=answer, on_screen=None, told={})


def _noted(debate: Debate, notes: e.NotesWritten) -> Debate:
    if not notes.agent:
        return debate
    ideas = (Idea(text, notes.agent, notes.name) for text in notes.ideas)
    return replace(
        debate,
        notes=debate.notes | {notes.agent: notes},
        noted_ideas=(*debate.noted_ideas, *ideas),
        documents=(*debate.documents, *(it for it in notes.found if it not in debate.documents)),
    )


def _progressed(debate: Debate, **changes: Any) -> Debate:
    return replace(debate, ending=replace(debate.ending, **changes))


def _with_last_bids(debate: Debate, bids: tuple[Bid, ...]) -> Debate:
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
    return announce(replace(debate, verdict=verdict, verdict_is_new=True), news)


def _weighed(debate: Debate, event: e.DecisionWeighed) -> Debate:
    decision = debate.decision
    names = [criterion.name for criterion in decision.criteria] if decision else []
    if not debate.verdict or not decision or set(names) != set(event.weights):
        return debate  # A new decision came first.
    outcome = with_weights(decision, [event.weights[name] for name in names])
    verdict = replace(debate.verdict, outcome=outcome, weighed=True)
    debate = replace(debate, verdict=verdict)
    return announce(debate, verdict) if event.announce else debate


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
    if debate.is_stopped and (mute or not debate.active):
        debate = replace(debate, unanswered=())  # The notice says why there is no answer.
    if debate.phase == "running" and not debate.active:
        return debate  # The pause that follows names the cause.
    agents = tuple(agent for agent in debate.crew if agent.id in failed)
    failure = AgentFailure(agents, event.fault, out == failed)
    gist = event.type, failed, event.fault.cause, failure.benched
    return phases.notify(debate, failure, gist) if agents else debate


def _imported(debate: Debate, event: e.TranscriptImported) -> Debate:
    agents = {agent.id: agent for agent in (*event.former, *debate.crew)}
    messages: list[Message] = [
        it
        if isinstance(it, e.HumanReplied)
        else Speech(
            -n,
            agents[it.speaker],
            it.kind,
            it.at,
            (),
            n,
            it.text,
            it.interrupted,
            on_the_side=it.on_the_side,
        )
        for n, it in enumerate(event.messages)
    ]
    speeches = [it for it in messages if isinstance(it, Speech)]
    heard = len(messages) if event.answered_after is None else event.answered_after
    human = {n: it for n, it in enumerate(messages, 1) if isinstance(it, e.HumanReplied)}
    return replace(
        debate,
        phase="ended" if event.answer or any(it.kind == "summary" for it in speeches) else "paused",
        answer=Answer(event.answer, heard, citations=event.citations) if event.answer else None,
        notes={notes.agent: notes for notes in event.notes},
        noted_ideas=tuple(map(Idea, event.ideas)),
        asked=(),
        reason="user",
        messages=tuple(messages),
        replies=tuple(human),
        reply_ids=tuple(it.message_id for it in human.values()),
        answered_replies=len(human),
        documents=(
            *debate.documents,
            *(it for r in human.values() for it in replies.documents_in(r)),
            *event.found,
        ),
        turns_taken=sum(it.kind != "summary" and not it.interrupted for it in speeches),
        to_open=() if speeches else debate.to_open,
    )


def _spent(debate: Debate, calls: Iterable[Usage]) -> Debate:
    spent = dict(debate.spent)
    for call in calls:
        spent[call.model] = spent[call.model] + call if call.model in spent else call
    return replace(debate, spent=spent)


def _live(debate: Debate) -> Speech:
    assert debate.live, "the log has no speech under way"
    return debate.live
