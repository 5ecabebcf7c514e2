"""Reading `Cost=40 time to market=25` as new weights for a decision."""

import re
from difflib import get_close_matches

from bcrew_engine.answer.matrix import WHOLE, reweighed
from bcrew_engine.answer.record import Decision
from bcrew_engine.errors import BadInput
from bcrew_engine.text import one_line, terms

_WEIGHT = re.compile(r"[=＝] ?(-?\d{1,9}(?:[.,]\d+)?|\.\d+) ?%?[\"'”’]?(?=$|[ ,;])")
_LONGEST_CHARS = 4_000


def read_weights(text: str, decision: Decision | None) -> dict[str, float]:
    """The weight of every criterion, by name, once those in `text` are set."""
    if not decision:
        raise BadInput("weigh.no_decision")
    names = [criterion.name for criterion in decision.criteria]
    facts = {"criteria": ", ".join(names), "example": names[0]}
    *pairs, rest = _WEIGHT.split(one_line(text, _LONGEST_CHARS))
    if not pairs or terms(rest):
        raise BadInput("weigh.usage", **facts)
    named: dict[int, float] = {}
    for typed, digits in zip(pairs[::2], pairs[1::2], strict=True):
        index, weight = _criterion(typed, names), round(float(digits.replace(",", ".")), 2)
        if not 0 <= weight <= WHOLE:
            raise BadInput("weigh.out_of_range", name=names[index], weight=digits)
        if named.setdefault(index, abs(weight)) != weight:
            raise BadInput("weigh.twice", name=names[index])
    given = round(sum(named.values()), 2)
    if len(named) == len(names) and given != WHOLE:
        raise BadInput("weigh.not_whole", total=given)
    if given > WHOLE:
        raise BadInput("weigh.too_much", total=given)
    weights = reweighed(decision.criteria, named)
    return dict(zip(names, weights, strict=True))


def _criterion(typed: str, names: list[str]) -> int:
    """By its name in any case and spacing, or by a part of it that no other has."""
    typed = typed.strip(" ,;\"'“”‘’`")
    if typed in names:
        return names.index(typed)
    wanted, keys = _key(typed), [_key(name) for name in names]
    exact = [index for index, key in enumerate(keys) if key == wanted]
    starting = [index for index, key in enumerate(keys) if key.startswith(wanted)]
    found = exact or starting or [index for index, key in enumerate(keys) if wanted in key]
    if wanted and len(found) == 1:
        return found[0]
    facts = {"name": one_line(typed, 60), "criteria": ", ".join(names)}
    if not found and (close := get_close_matches(wanted, keys, n=1)):
        raise BadInput("weigh.misspelt", close=names[keys.index(close[0])], **facts)
    raise BadInput("weigh.ambiguous" if wanted and found else "weigh.unknown", **facts)


def _key(name: str) -> str:
    return "".join(terms(name.replace("_", " ")))
