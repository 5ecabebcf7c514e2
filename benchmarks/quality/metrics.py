"""Measures of plain text. None uses the engine's rules, which would mark their own work."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

_SAME_OPTION = 0.5
_UNSPACED = "\u3040-\u30ff\u4e00-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W{_UNSPACED}]+")
_GRAMMAR = re.compile(
    r"an?|and|are|as|at|be|by|can|do|for|from|how|i|in|is|it|its|my|of|on|or|our|should|that|the"
    r"|this|to|we|what|with|would|you"
)

Vector = dict[str, float]


@dataclass(frozen=True)
class Ratio:
    """Kept undivided, so that runs are pooled by adding."""

    part: float = 0
    whole: float = 0

    def __add__(self, other: "Ratio") -> "Ratio":
        return Ratio(self.part + other.part, self.whole + other.whole)

    @property
    def value(self) -> float | None:
        return self.part / self.whole if self.whole else None


@dataclass(frozen=True)
class Turn:
    speaker: str
    text: str
    human: bool = False


def share(outcomes: Sequence[bool]) -> Ratio:
    return Ratio(sum(outcomes), len(outcomes))


def words(text: str) -> list[str]:
    return _WORD.findall(text.casefold())


def distinct(options: Sequence[str]) -> int:
    """How many clusters there are, when any two options that are alike share one."""
    vectors = [vector for vector in _tf_idf(options) if vector]
    cluster = list(range(len(vectors)))
    for first, second in combinations(range(len(vectors)), 2):
        if _cosine(vectors[first], vectors[second]) >= _SAME_OPTION:
            cluster = [cluster[first] if it == cluster[second] else it for it in cluster]
    return len(set(cluster))


def repeats(texts: Sequence[str]) -> Ratio:
    """The texts in which over half of the runs of three words were in earlier ones."""
    seen: set[tuple[str, ...]] = set()
    repeated = []
    for said in map(words, texts):
        runs = {tuple(said[n : n + 3]) for n in range(max(1, len(said) - 2))}
        repeated.append(len(runs & seen) * 2 > len(runs))
        seen |= runs
    return share(repeated)


def on_topic(topic: str, texts: Sequence[str]) -> Ratio:
    """Similarity to the topic in the last third of the texts, over that in the first third."""
    if not (third := len(texts) // 3):
        return Ratio()
    wanted, *vectors = _tf_idf([topic, *texts])
    near = [_cosine(wanted, vector) for vector in vectors]
    return Ratio(sum(near[-third:]) / third, sum(near[:third]) / third)


def largest_share(speakers: Sequence[str]) -> Ratio:
    return Ratio(max(Counter(speakers).values(), default=0), len(speakers))


def answered(turns: Sequence[Turn], agents: Sequence[str], chair: str) -> Ratio:
    """The questions that name one other agent, by whether it is next to speak, the chair aside.

    A question does not count if a human, or the end of the debate, comes first.
    """
    outcomes = []
    for index, turn in enumerate(turns):
        questions = re.findall(r"[^.!?]*\?", turn.text)
        named = [it for it in agents if questions and it in questions[-1] and it != turn.speaker]
        later = (it for it in turns[index + 1 :] if it.speaker != chair or chair in named)
        if len(named) == 1 and (reply := next(later, None)) and not reply.human:
            outcomes.append(reply.speaker == named[0])
    return share(outcomes)


def has_figure(text: str, figure: str) -> bool:
    return figure in re.findall(r"\d+(?:\.\d+)?", re.sub(r"(?<=\d),(?=\d{3})", "", text))


def _tf_idf(texts: Sequence[str]) -> list[Vector]:
    counts = [
        Counter(word.removesuffix("s") for word in words(text) if not _GRAMMAR.fullmatch(word))
        for text in texts
    ]
    spread = Counter(word for count in counts for word in count)
    rarity = {word: 1 + math.log((1 + len(texts)) / (1 + n)) for word, n in spread.items()}
    return [{word: n * rarity[word] for word, n in count.items()} for count in counts]


def _cosine(first: Vector, second: Vector) -> float:
    lengths = math.hypot(*first.values()) * math.hypot(*second.values())
    return sum(n * second.get(word, 0) for word, n in first.items()) / lengths if lengths else 0
