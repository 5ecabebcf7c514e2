"""Reads the commands with which humans vote and record their decision."""

import re
from contextlib import suppress
from datetime import date, timedelta

from bcrew_engine.debate.events import OutcomeDecided, VoteCast, now
from bcrew_engine.debate.state import Debate
from bcrew_engine.errors import BadInput
from bcrew_engine.text import one_line
from bcrew_engine.types import Person

MAX_CHOICE_CHARS = 300
_MAX_COMMAND_CHARS = 1_000
_MAX_NAME_CHARS = 80
# Phones and Macs turn two hyphens into a dash.
_OPTION = re.compile(r"(?:^|\s)(?:--|[—–]-?)([a-z]+)(?:[=\s]|$)", re.IGNORECASE)
_FROM_NOW = re.compile(r"(?:in )?([0-9]{1,3}) ?(d|days?|w|weeks?|m|months?)", re.IGNORECASE)
_DAYS = {"d": 1, "w": 7, "m": 30}
_BALLOT = re.compile(r"(.*?)(?: --vote ([0-9]{1,9}))?", re.DOTALL)


def read_decision(text: str, debate: Debate, by: Person) -> OutcomeDecided:
    """Read `<choice> [--owner NAME] [--review DATE]`. A button gives `--from` and a reply's id."""
    if len(text) > _MAX_COMMAND_CHARS:
        raise BadInput("team.long_choice", limit=MAX_CHOICE_CHARS)
    choice, *parts = _OPTION.split(text)
    options = {
        name.lower(): _unquoted(it) for name, it in zip(parts[::2], parts[1::2], strict=True)
    }
    for name, value in options.items():
        if name not in ("owner", "review", "from") or not value:
            raise BadInput("team.decide_usage")
    if options.get("from") in debate.reply_ids:
        choice = one_line(debate.reply(options["from"]).choice, MAX_CHOICE_CHARS)
    return decision(debate, _unquoted(choice), by.name, options.get("owner"), options.get("review"))


def decision(
    debate: Debate, choice: str, by: str, owner: str | None, review: str | None
) -> OutcomeDecided:
    """The choice is the humans' own words, or the number of an option in their vote."""
    if not (choice := one_line(choice, MAX_CHOICE_CHARS + 2)):
        raise BadInput("team.decide_usage")
    if len(choice) > MAX_CHOICE_CHARS:
        raise BadInput("team.long_choice", limit=MAX_CHOICE_CHARS)
    if debate.vote and (index := _index_of(choice, debate.vote.options)) is not None:
        choice = debate.vote.options[index]
    elif len(choice) <= 2 and choice.isdigit():
        raise BadInput("team.no_such_option", number=choice)
    return OutcomeDecided(
        choice=choice,
        by=one_line(by, _MAX_NAME_CHARS),
        owner=one_line(owner or "", _MAX_NAME_CHARS).lstrip("@"),
        review_on=None if review is None else _date(review),
    )


def read_ballot(text: str, debate: Debate, voter: Person) -> VoteCast:
    """Read an option's number or name. A button also says which vote it belongs to."""
    vote, found = debate.vote, _BALLOT.fullmatch(text)
    assert found
    if not vote or not is_vote_open(debate) or int(found[2] or vote.position) != vote.position:
        raise BadInput("team.no_vote")
    if (index := _index_of(found[1], vote.options)) is None:
        raise BadInput("team.bad_ballot", count=len(vote.options))
    return VoteCast(vote=vote.position, voter=voter, option=index)


def is_vote_open(debate: Debate) -> bool:
    """A decision closes it."""
    decided_at = debate.outcome.position if debate.outcome else 0
    return bool(debate.vote and debate.vote.position > decided_at)


def _index_of(typed: str, options: tuple[str, ...]) -> int | None:
    names = ((str(number), it.casefold()) for number, it in enumerate(options, 1))
    return next((index for index, its in enumerate(names) if typed.casefold() in its), None)


def _date(text: str) -> date:
    if later := _FROM_NOW.fullmatch(text):
        return now().date() + timedelta(days=int(later[1]) * _DAYS[later[2][0].lower()])
    with suppress(ValueError):
        return date.fromisoformat(text)
    example = now().date() + timedelta(days=30)
    raise BadInput("team.bad_date", value=one_line(text, 40), example=example.isoformat())


def _unquoted(text: str) -> str:
    text = text.strip()
    return text[1:-1] if len(text) > 1 and text[0] in '"“' and text[-1] in '"”' else text
