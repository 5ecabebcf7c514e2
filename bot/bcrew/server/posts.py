"""The post for each piece of a debate's news, and what becomes of a post that has buttons."""

from dataclasses import replace
from typing import assert_never

from bcrew.commands.deciding import is_vote_open
from bcrew.i18n import tr
from bcrew.presenter import Presenter, footnote, speech_text
from bcrew_adapters.chat.platform import Button, Post
from bcrew_engine.debate import events as e
from bcrew_engine.debate.outcome import DecisionOffer, Vote
from bcrew_engine.debate.state import (
    AgentFailure,
    ButtonPost,
    Debate,
    Outgoing,
    RecordOutdated,
    Retraction,
    Speech,
    Verdict,
)
from bcrew_engine.text import one_line

_PRESENTER = Presenter("chat")
_LABEL_CHARS = 36
"""Slack cuts a longer label short by itself."""


def key_for(debate: Debate, position: int) -> str:
    """A thread may hold one debate after another, so a position alone would not be unique in it.

    A debate of an older version keeps the keys that its posts may already have.
    """
    return f"{debate.opened.at:%f}-{position}" if debate.opened.bot else str(position)


def post_for(debate: Debate, outgoing: Outgoing) -> Post | None:
    """None for news that has no post, or that the publisher posts in its own way."""
    key, news = key_for(debate, outgoing.position), outgoing.news
    match news:
        case Speech():
            return speech_post(debate, news)
        case AgentFailure() | e.AgentJoined() | e.AgentLeft() | e.FileTrimmed() | e.RateLimited():
            return Post(key, _PRESENTER.notice(news))
        case e.SearchSkipped():
            return Post(key, _PRESENTER.search_skipped(news))
        case e.QuestionsAsked():
            text = _PRESENTER.questions(debate, news)
            return Post(key, text) if text else None
        case e.AnswerStepFailed():
            return Post(key, _PRESENTER.step_failed(debate, news))
        case e.DebatePaused():
            go_on = Button(tr("chat.continue"), "!bcrew continue")
            sum_up = Button(tr("chat.sum_up"), "!bcrew end")
            away = debate.opened.joined and news.reason == "user"
            text = tr("team.paused") if away else _PRESENTER.paused(news)
            return Post(key, text, buttons=(go_on, sum_up))
        case e.DebateEnded():
            return Post(key, _PRESENTER.ended(debate, news))
        case e.VoteOpened():
            return _vote_post(debate, Vote(outgoing.position, news.options))
        case DecisionOffer(message_id):
            record = Button(tr("team.record"), f"!bcrew decide --from {message_id}")
            choice = debate.reply(message_id).choice
            return Post(key, _PRESENTER.offer(choice), buttons=(record,)) if choice else None
        case e.OutcomeDecided():
            return Post(key, _PRESENTER.decided(news))
        case e.ReviewAsked():
            assert debate.outcome
            return Post(key, _PRESENTER.review_question(debate.outcome.decided))
        case RecordOutdated():
            return Post(key, tr("team.outdated"))
        case Retraction() | Verdict() | e.CommandAnswered() | e.StageBegan():
            return None
        case e.HumanReplied() | e.TalkRanOut() | e.VoteCast() | e.ButtonPressed():
            return None
        case _:
            assert_never(news)


def speech_post(debate: Debate, speech: Speech) -> Post:
    small_print = one_line(footnote(debate, speech), 300)
    key = key_for(debate, speech.position)
    return Post(key, speech_text(speech), speech.agent, small_print)


def as_it_is_now(debate: Debate, posted: ButtonPost) -> Post:
    """A vote shows its tally. Other buttons go once one is pressed, or they no longer apply."""
    key = key_for(debate, posted.shown.position)
    post = post_for(debate, posted.shown) or Post(key, tr("team.withdrawn"))
    if pressed := posted.pressed:
        note = tr("team.pressed", name=pressed.by, label=pressed.label)
        return replace(post, buttons=(), footnote=note)
    return replace(post, buttons=()) if _is_stale(debate, posted.shown) else post


def _is_stale(debate: Debate, shown: Outgoing) -> bool:
    if isinstance(shown.news, DecisionOffer):
        return bool(debate.outcome and debate.outcome.position > shown.position)
    if not isinstance(shown.news, e.DebatePaused):
        return False
    others = (*(it.shown for it in debate.button_posts), *debate.outbox)
    return debate.phase in ("running", "ending") or any(
        it.position > shown.position and isinstance(it.news, e.DebatePaused) and not it.repeats
        for it in others
    )


def _vote_post(debate: Debate, vote: Vote) -> Post:
    is_current = bool(debate.vote and debate.vote.position == vote.position)
    is_open = is_current and is_vote_open(debate)
    text = _PRESENTER.vote(debate.vote if debate.vote and is_current else vote, is_open=is_open)
    buttons = (
        Button(one_line(f"{n}. {option}", _LABEL_CHARS), f"!bcrew vote {n} --vote {vote.position}")
        for n, option in enumerate(vote.options, 1)
    )
    return Post(key_for(debate, vote.position), text, buttons=tuple(buttons) if is_open else ())
