"""The inverted index of debates, in a form that both stores can keep as plain strings.

Each team's debates get slots in the order in which they are indexed, and a block is 1,024 slots.
Within its block a debate is one character, its mark. A block maps each term to the marks of the
debates that have it, so adding or removing a debate rewrites only short strings, and a search reads
one string for each term and block. Under `DIRECTORY` a block has a line for each of its debates.
"""

import heapq
import math
from collections.abc import Collection, Container, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from bcrew_adapters.store.terms import Query, terms_of
from bcrew_engine.debate.state import Debate
from bcrew_engine.ports import Entry, Hit, team_of

BLOCK_SLOTS = 1_024
FIRST_MARK = 0x100
"""All marks take two bytes in UTF-8."""
DIRECTORY = "#"
_IN_HEADING = "^"
"""Before a term of the topic or the outcome, which counts double."""
_MAX_INDEXED_CHARS = 20_000
_MAX_COUNTED = 10_000
_MAX_SCORED = 150_000
"""Past that many postings, a query's commonest terms are left out. They tell the least."""
_WEAKEST = 0.4
"""A match that scores less than this share of the best one is left out."""

Block = Mapping[str, str]


@dataclass(frozen=True)
class Indexed:
    """What the index holds of one debate."""

    team: str
    line: str
    """In the directory, after its mark."""
    terms: str
    """Separated by spaces. They are kept, so that the store can remove the debate by itself."""
    entry: str

    @classmethod
    def of(cls, debate: Debate) -> Self:
        entry, opened = Entry.of(debate), debate.opened
        choice = debate.outcome.decided.choice if debate.outcome else ""
        review = debate.review.text if debate.review else ""
        heading = terms_of(f"{opened.topic}\n{choice}"[:_MAX_INDEXED_CHARS])
        body = (
            text[:_MAX_INDEXED_CHARS] for text in (entry.owner, review, Entry.answer_of(debate))
        )
        terms = [*heading | terms_of("\n".join(body)), *(_IN_HEADING + it for it in heading)]
        has_result = bool(entry.choice or entry.answer)
        line = f"{opened.at.timestamp():017.6f}\t{has_result:d}\t{entry.channel}\t{debate.id}\n"
        return cls(team_of(opened), line, " ".join(terms), entry.model_dump_json())

    def post(self, block: dict[str, str], mark: str) -> None:
        block[DIRECTORY] = block.get(DIRECTORY, "") + mark + self.line
        for term in self.terms.split():
            block[term] = block.get(term, "") + mark


def place_of(slot: int) -> tuple[int, str]:
    """The slot's block, and its mark there."""
    return slot // BLOCK_SLOTS, chr(FIRST_MARK + slot % BLOCK_SLOTS)


def fields_for(query: Query | None) -> list[str]:
    """What a search must read of each block."""
    if not query:
        return [DIRECTORY]
    return [DIRECTORY, *query.terms, *(_IN_HEADING + it for it in query.terms), *query.extras]


class BlockMatches:
    """The `Matches` in some blocks. With no query, every debate matches equally."""

    def __init__(
        self, blocks: Sequence[Block], query: Query | None, *, settled: bool, headings: bool
    ) -> None:
        self._blocks, self._query = blocks, query
        self._terms = [_IN_HEADING * headings + it for it in query.terms] if query else []
        self._rows = [self._matching(block, settled) for block in blocks]
        self.channels = frozenset(row[2] for rows in self._rows for row in rows.values())

    def best(self, most: int, channels: Container[str] | None = None) -> list[Hit]:
        visible = [
            {mark for mark, row in rows.items() if channels is None or row[2] in channels}
            for rows in self._rows
        ]
        scores = (
            self._scores(visible) if self._query else [dict.fromkeys(it, 1.0) for it in visible]
        )
        # A heap is quickest if the best come early, and the newest are the last in their blocks.
        ranked = heapq.nlargest(
            most,
            (
                (scored[mark], row[0][1:], row[3], row[2])
                for rows, scored in zip(self._rows[::-1], scores[::-1], strict=True)
                for mark, row in reversed(rows.items())
                if mark in scored
            ),
        )
        return [Hit(it[2], it[3]) for it in ranked if it[0] >= _WEAKEST * ranked[0][0]]

    def _matching(self, block: Block, settled: bool) -> dict[str, tuple[str, ...]]:
        """By mark, the columns of each matching debate's line."""
        lines = block.get(DIRECTORY, "").split("\n")[:-1]
        if self._query:
            marks = "".join(block.get(term, "") for term in self._terms)
            lines = [line for line in lines if line[0] in marks]
        rows = {line[0]: tuple(line.split("\t")) for line in lines}
        return {mark: row for mark, row in rows.items() if row[1] == "1"} if settled else rows

    def _scores(self, visible: Sequence[set[str]]) -> list[dict[str, float]]:
        """A term weighs more the rarer it is among the visible matches. No other debate counts."""
        assert self._query
        total, counts = sum(map(len, visible)), self._counts(visible)
        scores: list[dict[str, float]] = [{} for _ in visible]
        scored = 0.0
        for term in sorted(counts, key=lambda it: (counts[it], it)):
            if scored and scored + counts[term] > _MAX_SCORED:
                break
            scored += counts[term]
            weight = math.log(1 + total / (counts[term] + 0.5))
            weight *= 0.5 if term in self._query.extras else 1
            for block, marks, found in zip(self._blocks, visible, scores, strict=True):
                for field in (term, _IN_HEADING + term):
                    for mark in _among(marks, block.get(field, "")):
                        found[mark] = found.get(mark, 0) + weight
        return scores

    def _counts(self, visible: Sequence[set[str]]) -> dict[str, float]:
        """How many visible matches have each term. If there are very many, this is an estimate."""
        assert self._query
        total = sum(map(len, visible))
        blocks = [it for it in zip(self._blocks, visible, strict=True) if it[1]]
        sample = blocks[:: 1 + total // _MAX_COUNTED]
        scale = total / max(1, sum(len(marks) for _, marks in sample))
        return {
            term: scale * sum(len(_among(marks, block.get(term, ""))) for block, marks in sample)
            for term in (*self._query.terms, *self._query.extras)
        }


def _among(marks: set[str], posting: str) -> Collection[str]:
    """The marks of `posting` that are in `marks`, found by going through the fewer."""
    if 2 * len(marks) < len(posting):
        return [mark for mark in marks if mark in posting]
    return marks.intersection(posting)
