"""Decides what a message in a debate's thread is to the crew, before anything of it is stored.

Syntax settles that while a debate goes on. Afterwards a model reads the messages that are in doubt:
a mention in a thread that the crew has left, a possible reply to the follow-up, and the next
message in a direct message that has no threads.
"""

from contextlib import suppress
from datetime import timedelta
from typing import Literal

from bcrew.commands.syntax import MAX_REPLY_CHARS
from bcrew.server.calls import command_in
from bcrew.wiring import Services
from bcrew_adapters.chat.platform import IncomingMessage, Place
from bcrew_engine.debate.addressing import explicit_addressee
from bcrew_engine.debate.event_log import load
from bcrew_engine.debate.events import Intent
from bcrew_engine.debate.reading import read_afterwards
from bcrew_engine.debate.state import Debate
from bcrew_engine.errors import BadInput
from bcrew_engine.ports import Store, team_of

Hearing = Literal["ignore", "seen", "reply", "rejoin", "review", "new"]
"""A message that is "seen" gets a reaction and is not stored. Before a "rejoin" is stored, the crew
reads what it has missed. "new" starts another debate.
"""

_REVIEW_OPEN = timedelta(days=7)
"""After that, only a message to the bot can say how the decision turned out."""
_NEED_THE_THREAD = ("continue", "end", "ask", "recap")


async def hear(
    services: Services, newest: Debate, message: IncomingMessage
) -> tuple[Debate, Hearing]:
    """Also returns the debate that it is for: a direct message may review an earlier one."""
    if message.where == "direct" and newest.is_stopped and not command_in(message, newest):
        debates = await with_earlier(services.store, newest)
        asking = next((it for it in debates if _may_review(it, message)), None)
        if asking and await _intent(services, asking, message, review=True) == "input":
            return asking, "review"
    return newest, await _hearing(services, newest, message)


async def _hearing(services: Services, debate: Debate, message: IncomingMessage) -> Hearing:
    away = debate.opened.joined and debate.is_stopped
    if message.id == debate.opened.called_by:
        return "ignore"
    if command := command_in(message, debate):
        return "rejoin" if away and command.verb in _NEED_THE_THREAD else "reply"
    if message.where == "menu":
        return "rejoin" if away else "reply"
    may_review = message.where != "direct" and _may_review(debate, message)
    may_be_new = (
        message.where == "direct" and debate.phase == "ended" and _is_plain(debate, message)
    )
    usual: Hearing = "reply" if not away else "rejoin" if message.to_bot else "ignore"
    if not (may_review or may_be_new or usual == "rejoin"):
        return usual
    intent = await _intent(services, debate, message, review=may_review)
    if intent == "input" and (may_review or may_be_new):
        return "review" if may_review else "new"
    return "seen" if intent == "chatter" and usual == "rejoin" else usual


async def _intent(
    services: Services, debate: Debate, message: IncomingMessage, *, review: bool
) -> Intent:
    async with services.caller(Place.of(message.thread)) as (caller, calls):
        intent = await read_afterwards(debate, message.text, caller, review=review)
    await services.store.index.spend(team_of(debate.opened), calls)
    return intent


async def with_earlier(store: Store, newest: Debate) -> list[Debate]:
    """All the debates of a direct message that has no threads, the newest first."""
    debates = [newest]
    for debate_id in reversed(newest.opened.follows):
        with suppress(BadInput):  # It has been deleted.
            if (debate := await load(store, debate_id)).opened.thread == newest.opened.thread:
                debates.append(debate)
    return debates


def _may_review(debate: Debate, message: IncomingMessage) -> bool:
    asked_at = debate.outcome.asked_at if debate.outcome else None
    if not asked_at or debate.review or debate.phase == "running" or message.at < asked_at:
        return False
    return _is_plain(debate, message) and (message.to_bot or message.at < asked_at + _REVIEW_OPEN)


def _is_plain(debate: Debate, message: IncomingMessage) -> bool:
    """It is no aside, and is addressed to no agent or colleague."""
    text = message.text[:MAX_REPLY_CHARS]
    to_agent = message.reply_to in debate.speeches_by_post or explicit_addressee(text, debate.crew)
    return not (to_agent or text.startswith("//") or (message.to_person and not message.to_bot))
