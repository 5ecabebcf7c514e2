"""Whether something has been said before. Code decides, as a model always finds its point new."""

from collections.abc import Sequence
from functools import lru_cache, partial
from itertools import takewhile

from bcrew_engine.debate.evidence import is_opinion
from bcrew_engine.debate.state import Debate, Speech
from bcrew_engine.text import terms
from bcrew_engine.types import Bid

STALL_TURNS = 3
_SAME_POINT = 0.7
"""The share of their words that two points have in common."""
_SAME_TEXT = 0.5
"""The share of a text's three-word runs that were in an earlier one."""
_FILLER = frozenset(terms("a an and are be for i in is it of on our s that the this to we will"))
# "t" is what is left of "don't" and "can't".
_NEGATIONS = frozenset(terms("no not t never cannot without avoid against 안 못 不 没"))
_DOWNWARD = frozenset(terms("lower cut fewer reduce decrease drop stop close remove shrink"))
_CONTRASTS = frozenset(terms("instead than over before after then not 대신 보다"))


def discounted(bid: Bid, debate: Debate) -> float:
    """The score, halved for each time that the point was made, or that its agent said nothing new.

    What came before the humans last wrote counts once at most: they may have asked to hear it.
    """
    speeches = debate.recent_speeches()
    older = len(speeches) - _speeches_since_reply(debate)
    made = [_makes_point(speech, bid.point) for speech in speeches]
    own = (n for n in reversed(range(older, len(speeches))) if speeches[n].agent.id == bid.agent)
    stale = len(list(takewhile(partial(_is_stale, speeches), own)))
    return bid.score * 0.5 ** max(any(made[:older]) + sum(made[older:]), stale)


def stalled(debate: Debate) -> bool:
    """Nothing new for several turns, with no word from a human or the facilitator."""
    if _speeches_since_reply(debate) < STALL_TURNS:
        return False
    speeches = debate.recent_speeches()
    last = range(len(speeches) - STALL_TURNS, len(speeches))
    return all(not speeches[i].agent.facilitates and _is_stale(speeches, i) for i in last)


def is_new(speech: Speech, debate: Debate) -> bool:
    speeches = debate.recent_speeches()
    return speech in speeches and not _is_stale(speeches, speeches.index(speech))


def alike(point: str, other: str) -> bool:
    """Nearly the same words, with no new figure and no change of side."""
    ours, theirs = _keywords(point), _keywords(other)
    if not ours or len(ours & theirs) < _SAME_POINT * len(ours | theirs):
        return False
    brings_a_figure = any(word.isdigit() for word in ours - theirs)
    return not brings_a_figure and not _contradicts(point, other)


def mentions(text: str, point: str) -> bool:
    wanted = _keywords(point)
    return len(wanted & _keywords(text)) >= _SAME_POINT * len(wanted)


def _speeches_since_reply(debate: Debate) -> int:
    recent = debate.recent()[::-1]
    return next((n for n, said in enumerate(recent) if not isinstance(said, Speech)), len(recent))


def _is_stale(speeches: Sequence[Speech], index: int) -> bool:
    speech = speeches[index]
    return is_opinion(speech.text) or any(
        _makes_point(earlier, speech.point) or _echoes(speech.text, earlier)
        for earlier in speeches[:index]
    )


def _makes_point(speech: Speech, point: str) -> bool:
    if speech.interrupted:
        return False
    quoted = bool(_keywords(point)) and _runs(point) <= _runs(speech.text)
    return quoted or alike(point, speech.point)


def _contradicts(point: str, other: str) -> bool:
    ours, theirs = _keywords(point), _keywords(other)
    if any(bool(ours & words) != bool(theirs & words) for words in (_NEGATIONS, _DOWNWARD)):
        return True
    # "A instead of B" has all the words of "B instead of A".
    common = ours & theirs
    orders = ([it for it in _stems(text) if it in common] for text in (point, other))
    return bool(common & _CONTRASTS) and next(orders) != next(orders)


def _stems(text: str) -> list[str]:
    return [word.removesuffix("s") for word in terms(text) if word not in _FILLER]


def _echoes(text: str, earlier: Speech) -> bool:
    runs = _runs(text)
    return not earlier.interrupted and len(runs & _runs(earlier.text)) > _SAME_TEXT * len(runs)


@lru_cache(maxsize=4096)
def _keywords(text: str) -> frozenset[str]:
    return frozenset(_stems(text))


@lru_cache(maxsize=2048)
def _runs(text: str) -> frozenset[int]:
    words = terms(text)
    return frozenset(hash(tuple(words[i : i + 3])) for i in range(max(1, len(words) - 2)))
