"""Reading a bid out of whatever a model wrote. What is ambiguous is refused, never guessed."""

import json
import re
from typing import Any, get_args

from bcrew_engine.errors import InvalidReply
from bcrew_engine.text import one_line, without_reasoning
from bcrew_engine.values import Agent, Bid, Move

_NUMBER = r"(-?\d{1,9}(?:\.\d+)?)\s*(?:/\s*(\d{1,9})|%)?"
_BARE = re.compile(rf"[\s*`]*{_NUMBER}[\s*`.]*")
_LABELLED = re.compile(rf"\bscore\W*?[:=][\s*\"]*{_NUMBER}(?!\d|\s*(?:-|or|to)\s*\d)", re.I)
_FIELD = re.compile(r"^\W*(point|move)\W*?:[\s*]*(.+)", re.IGNORECASE | re.MULTILINE)


def read_bid(reply: str, agent: Agent) -> Bid:
    """Raise `InvalidReply` unless `reply` holds exactly one score from 0 to 100."""
    reply = without_reasoning(reply)
    fields = _json_fields(reply) or _prose_fields(reply)
    point = fields.get("point")
    move: Any = str(fields.get("move", "")).strip().lower()
    if move not in get_args(Move) or (move == "conclude" and not agent.facilitates):
        move = "build"
    return Bid(
        agent=agent.id,
        score=_score(str(fields.get("score"))),
        point=one_line(point, 200) if isinstance(point, str) else "",
        move=move,
    )


def _json_fields(reply: str) -> dict[str, object]:
    try:
        fields = json.loads(reply[reply.index("{") : reply.rindex("}") + 1])
    except (ValueError, RecursionError):
        return {}
    return {key.lower(): value for key, value in fields.items()}


def _prose_fields(reply: str) -> dict[str, object]:
    fields: dict[str, object] = {key.lower(): value for key, value in _FIELD.findall(reply)}
    scores = {f"{number}/{scale or 100}" for number, scale in _LABELLED.findall(reply)}
    return fields | {"score": scores.pop() if len(scores) == 1 else reply}


def _score(text: str) -> int:
    match = _BARE.fullmatch(text)
    if not match:
        raise InvalidReply("the bid has no score")
    number, scale = float(match[1]), int(match[2] or 100)
    # 0.8 could be a share or a very low score.
    if not scale or not 0 <= number <= scale or (scale == 100 and 0 < number < 1):
        raise InvalidReply("the bid's score is not from 0 to 100")
    return round(number * 100 / scale)
