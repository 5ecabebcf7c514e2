"""What humans' replies do to a debate. Part of the reducer.

An edit or a deletion rewrites a reply's text, its addressee and its readings' spans in the log,
and the later events must still replay. So a phase or an announcement may depend on a reply's
manner, on when it is read and on its intent, but never on any of those.
"""

from dataclasses import replace
from functools import reduce

from bcrew_engine.debate import events as e
from bcrew_engine.debate import phases
from bcrew_engine.debate.outcome import DecisionOffer
from bcrew_engine.debate.state import Debate, Ending, RecordOutdated, Speech
from bcrew_engine.types import Document

TURNS_AFTER_REPLY = 3
_LONG_REPLY_CHARS = 4_000


def replied(debate: Debate, reply: e.HumanReplied) -> Debate:
    """What a reply does depends on its syntax, and on whether a human has stopped the debate.

    `//` aside: nothing. It is read at the ending.
    After a human's pause or end: the same, but one for an agent or the bot gets one answer.
    `!bcrew ask`, or `@agent` while the debate runs: it steers now, and is read in the background.
    Piped in: it steers now, but the next speech awaits its reading, for the addressee.
    Anything else: the next speech awaits its reading, and `read` does what that says.
    """
    if reply.manner == "ask":
        debate = stop_awaiting(debate)
    awaited = _must_be_read_first(debate, reply)
    debate = replace(
        debate,
        messages=(*debate.messages, reply),
        replies=(*debate.replies, len(debate.messages) + 1),
        reply_ids=(*debate.reply_ids, reply.message_id),
        documents=(*debate.documents, *documents_in(reply)),
        unread=debate.unread + (reply.message_id,) * (reply.read != "never"),
        awaited=debate.awaited + (reply.message_id,) * awaited,
    )
    if reply.manner == "review" and debate.outcome:
        return replace(debate, outcome=replace(debate.outcome, reply_id=reply.message_id))
    return debate if awaited and not reply.piped else _take_as_input(debate, reply)


def _must_be_read_first(debate: Debate, reply: e.HumanReplied) -> bool:
    mannerly = reply.manner == "reply" and not (reply.piped or reply.always_steers)
    if _is_held(debate, reply):
        return mannerly and reply.to_bot and reply.read == "first"
    # `@agent` wakes a debate only if it is more than a question.
    may_wake = mannerly and reply.read == "later" and debate.phase != "running"
    return reply.read == "first" or may_wake


def documents_in(reply: e.HumanReplied) -> tuple[Document, ...]:
    """A very long reply counts as one, so that a prompt can hold just the passages that matter."""
    if len(reply.text) <= _LONG_REPLY_CHARS:
        return reply.documents
    return (*reply.documents, Document(name=f"{reply.author.name}'s long reply", text=reply.text))


def read(debate: Debate, event: e.ReplyRead) -> Debate:
    if event.message_id not in debate.unread:
        return debate
    reply = debate.reply(event.message_id)
    if event.edits != reply.edits:
        return debate  # It is of an older text.
    obeyed = reply.message_id in debate.awaited and not reply.piped
    intent = _intent(reply, event.reading)
    changes: dict[str, object] = {}
    # A plain question that nobody was there to answer is left for the ending to take up.
    if obeyed or reply.read == "later" or (reply.edits and intent != "question"):
        changes["manner"] = _manner(reply, intent)
    if reply.text:
        addressee = reply.addressee or (event.addressee if reply.read == "first" else None)
        changes |= {"reading": event.reading, "addressee": addressee}
    now = reply.model_copy(update=changes)
    debate = _with_reply(_no_longer_unread(debate, reply.message_id), now)
    if obeyed:
        return _obey(debate, now, intent, event)
    if now.manner == "question":
        return _without_its_turns(debate, now)
    has_come_to_matter = now.manner == "reply" and reply.manner != "reply"
    return _outdated_by(debate, now) if has_come_to_matter else debate


def _intent(reply: e.HumanReplied, reading: e.Reading | None) -> e.Intent:
    """The reading's, as far as syntax has left that open."""
    if not reading or reply.piped:
        return "input"
    if reply.read == "later":
        return "question" if reading.intent == "question" and not reply.always_steers else "input"
    known = not reply.always_steers or reading.intent in ("chatter", "pause", "end")
    return reading.intent if known else "input"


def _manner(reply: e.HumanReplied, intent: e.Intent) -> e.Manner:
    if reply.read == "later" and reply.manner in ("aside", "ask"):
        return reply.manner
    return (
        "aside" if intent in e.NOT_FOR_THE_CREW else "question" if intent == "question" else "reply"
    )


def _obey(debate: Debate, reply: e.HumanReplied, intent: e.Intent, event: e.ReplyRead) -> Debate:
    match intent:
        case "pause":
            return phases.pause_requested(debate, event.at)
        case "end":
            return phases.end_requested(debate, "user")
        case "question":
            return _ask(debate, reply)
        case "recap" | "recall":
            command = e.CommandReceived(at=event.at, message_id=reply.message_id, verb=intent)
            return replace(debate, commands=(*debate.commands, command))
        case "decision":
            return phases.announce(debate, DecisionOffer(reply.message_id))
        case "input" | "chatter":
            return _take_as_input(debate, reply)


def _ask(debate: Debate, reply: e.HumanReplied) -> Debate:
    """One agent will answer: next, or once the ending that is under way is over."""
    return replace(
        phases.steered(debate) if debate.phase == "running" else debate,
        unanswered=(*debate.unanswered, reply.message_id),
        failures={},
        skipped=frozenset(),
        benched=frozenset(),
    )


def _take_as_input(debate: Debate, reply: e.HumanReplied) -> Debate:
    if reply.manner in ("aside", "earlier", "review"):
        return debate
    if _is_held(debate, reply):
        is_owed_answer = (reply.addressee or reply.to_bot) and not reply.always_steers
        return _ask(debate, reply) if is_owed_answer else debate
    if (
        debate.opened.joined
        and reply.manner != "ask"
        and not (reply.to_bot or reply.read == "later")
    ):
        # People go on talking in their own thread. That steers the turns that are left, no more.
        return phases.steered(debate) if debate.phase == "running" else debate
    granted = max(0, min(TURNS_AFTER_REPLY, debate.opened.rules.max_turns) - debate.turns_left)
    return replace(
        phases.woken(debate),
        turns_left=debate.turns_left + granted,
        last_grant=(reply.message_id, granted),
    )


def _without_its_turns(debate: Debate, question: e.HumanReplied) -> Debate:
    """It steered before it was read. The debate keeps only the turn that answers it."""
    message_id, granted = debate.last_grant
    if message_id != question.message_id:
        return debate
    since = debate.messages[debate.number_of(message_id) :]
    answered = any(isinstance(it, Speech) and not it.interrupted for it in since)
    turns_left = max(debate.turns_left - granted, 0 if answered else 1)
    return replace(debate, turns_left=turns_left, last_grant=("", 0))


def _is_held(debate: Debate, reply: e.HumanReplied) -> bool:
    """After a human's own pause or end, only a command starts the crew.

    In a thread that the crew has left, a call to the bot does too, and nothing else.
    """
    stopped = not reply.to_bot if debate.has_left else debate.reason == "user"
    return stopped and reply.manner != "ask"


def erased(debate: Debate, event: e.ReplyErased) -> Debate:
    # Drafts have seen the reply. A turn that people are reading is left to finish.
    finishing = debate.live and debate.live.kind in ("opening", "turn")
    debate = replace(debate, steers=debate.steers + (not finishing), erasures=debate.erasures + 1)
    if not debate.ending.answered:
        debate = replace(debate, ending=Ending(status_post_ids=debate.ending.status_post_ids))
    if event.edited and event.message_id in debate.reply_ids:
        return _edited(debate, debate.reply(event.message_id))
    if event.edited:  # It is a message that only the topic quotes.
        return _outdated(debate)
    return replace(
        _no_longer_unread(_with_notes_erased(debate), event.message_id),
        unanswered=_without(debate.unanswered, event.message_id),
        commands=tuple(it for it in debate.commands if it.message_id != event.message_id),
    )


def _edited(debate: Debate, reply: e.HumanReplied) -> Debate:
    """It starts nothing. Until it is read again, what was input is quoted whole."""
    was_chatter = reply.manner == "aside" and reply.read == "first"
    reading = reply.reading if was_chatter or reply.manner == "question" else None
    reply = reply.model_copy(update={"edits": reply.edits + 1, "reading": reading})
    debate = _with_reply(debate, reply)
    if reply.read != "never" and reply.message_id not in debate.unread:
        debate = replace(debate, unread=(*debate.unread, reply.message_id))
    if _precedes_answer(debate, reply):
        debate = _with_notes_erased(debate)
    return debate if was_chatter or reply.manner == "review" else _outdated_by(debate, reply)


def _outdated_by(debate: Debate, reply: e.HumanReplied) -> Debate:
    is_input = reply.manner == "reply" and reply.read != "later"
    if debate.answer and not (is_input or _precedes_answer(debate, reply)):
        return debate
    return _outdated(debate)


def _outdated(debate: Debate) -> Debate:
    answer = debate.answer
    debate = replace(debate, edited_at=debate.position)
    if answer:
        outdated = replace(answer, predates_erasure=True, predates_edit=True)
        debate = replace(debate, answer=outdated)
    if debate.phase == "ending":
        # It starts again from the summary, so there is nothing to tell.
        ending = Ending(status_post_ids=debate.ending.status_post_ids)
        return replace(phases.steered(debate), ending=ending)
    is_news = answer and not answer.predates_edit
    return phases.announce(debate, RecordOutdated()) if is_news else debate


def _precedes_answer(debate: Debate, reply: e.HumanReplied) -> bool:
    return bool(debate.answer and debate.number_of(reply.message_id) <= debate.answer.heard)


def _with_notes_erased(debate: Debate) -> Debate:
    return replace(debate, answer=debate.answer and replace(debate.answer, predates_erasure=True))


def _with_reply(debate: Debate, reply: e.HumanReplied) -> Debate:
    number = debate.number_of(reply.message_id)
    messages = (*debate.messages[: number - 1], reply, *debate.messages[number:])
    return replace(debate, messages=messages)


def _no_longer_unread(debate: Debate, message_id: str) -> Debate:
    unread, awaited = _without(debate.unread, message_id), _without(debate.awaited, message_id)
    return replace(debate, unread=unread, awaited=awaited)


def _without(ids: tuple[str, ...], message_id: str) -> tuple[str, ...]:
    index = ids.index(message_id) if message_id in ids else len(ids)
    return ids[:index] + ids[index + 1 :]


def undeferred(debate: Debate) -> Debate:
    """The replies that were deferred take effect."""
    return reduce(replied, debate.deferred or (), replace(debate, deferred=None))


def caught_up(debate: Debate) -> Debate:
    """The crew has answered the replies so far, or stopped. It turns to any that were deferred."""
    return undeferred(replace(debate, answered_replies=len(debate.replies)))


def commanded(debate: Debate) -> Debate:
    """A command overrules the replies before it, waits for no lull, and always gets its notice."""
    return caught_up(replace(stop_awaiting(undeferred(debate)), told={}))


def stop_awaiting(debate: Debate) -> Debate:
    """Replies that came before a command count as input now, so that they cannot undo it later."""
    for reply in map(debate.reply, debate.awaited):
        debate = debate if reply.piped else _take_as_input(debate, reply)
    return replace(debate, awaited=())
