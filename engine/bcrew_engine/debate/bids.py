"""Reading a bid out of whatever a model wrote. What is ambiguous is refused, never guessed."""

import re
from typing import Any, get_args

from bcrew_engine.errors import InvalidReply
from bcrew_engine.forms import json_fields, line, number
from bcrew_engine.ledger import LETTERS
from bcrew_engine.text import answer_in
from bcrew_engine.types import Agent, Bid, Move

_NUMBER = r"(-?\d{1,9}(?:\.\d+)?)\s*(?:/\s*(\d{1,9})|%)?"
_BARE = re.compile(rf"[\s*`]*{_NUMBER}[\s*`.]*")
_LABELLED = re.compile(rf"\bscore\W*?[:=][\s*\"]*{_NUMBER}(?!\d|\s*(?:-|or|to)\s*\d)", re.I)
_FIELD = re.compile(r"^\W*(point|move)\W*?:[\s*]*(.+)", re.IGNORECASE | re.MULTILINE)


def read_bid(reply: str, agent: Agent) -> Bid:
    """Raise `InvalidReply` unless `reply` holds exactly one score from 0 to 100."""
    reply = answer_in(reply)
    try:
        fields = json_fields(reply) or _prose_fields(reply)
    except InvalidReply:
        fields = _prose_fields(reply)
    move: Any = str(fields.get("move", "")).strip().lower()
    if move not in get_args(Move) or (move == "conclude" and not agent.facilitates):
        move = "build"
    favours = line(fields.get("favours")).upper().rstrip(".")
    return Bid(
        agent=agent.id,
        score=_score(str(fields.get("score"))),
        point=line(fields.get("point"), 200),
        move=move,
        favours=favours if favours in set(LETTERS) else "",
        concedes=str(fields.get("concedes")).lower() == "true",
        because=int(number(fields.get("because")) or 0),
    )


def _prose_fields(reply: str) -> dict[str, object]:
    fields: dict[str, object] = {key.lower(): value for key, value in _FIELD.findall(reply)}
    scores = {f"{given}/{scale or 100}" for given, scale in _LABELLED.findall(reply)}
    return fields | {"score": scores.pop() if len(scores) == 1 else reply}


def _score(text: str) -> int:
    match = _BARE.fullmatch(text)
    if not match:
        raise InvalidReply("the bid has no score")
    given, scale = float(match[1]), int(match[2] or 100)
    # 0.8 could be a share or a very low score.
    if not scale or not 0 <= given <= scale or (scale == 100 and 0 < given < 1):
        raise InvalidReply("the bid's score is not from 0 to 100")
    return round(given * 100 / scale)
