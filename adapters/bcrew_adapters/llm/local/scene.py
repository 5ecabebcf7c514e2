"""The start of every prompt: the topic, and as much of the transcript as fits.

It is the same for every agent and grows only at its end, so the server reads each line once.
"""

import math
from collections.abc import Sequence

from bcrew_engine.model import Cue, Line
from bcrew_engine.text import clip_tokens, estimate_tokens

NAME_TOKENS = 12
# Dropping a line means reading all the later ones again, so several go at a time.
_DROPPED_TOGETHER = 4


def scene(cue: Cue, tokens: int) -> str:
    head = f"Topic: {flat(cue.topic, tokens // 4)}"
    room = tokens - estimate_tokens(head) - 1
    entries = [
        f"{flat(line.speaker, NAME_TOKENS)}: {flat(line.text, room // 4)}" for line in cue.lines
    ]
    return "\n\n".join([head, *(entries[index] for index in _kept(cue.lines, entries, room))])


def flat(text: str, tokens: int) -> str:
    """On one line, so that nothing in it can pass for another speaker's."""
    return clip_tokens(" ".join(text.split()), tokens, "…")


def _kept(lines: Sequence[Line], entries: Sequence[str], room: int) -> list[int]:
    """The newest lines, and before them what humans said earlier."""
    costs = [estimate_tokens(entry) + 1 for entry in entries]
    replies = [index for index, line in enumerate(lines) if line.human]
    pinned = _newest(replies, costs, room // 3)
    room -= sum(costs[index] for index in pinned)
    recent = _newest([index for index in range(len(lines)) if index not in pinned], costs, room)
    if len(pinned) + len(recent) < len(lines) and len(recent) > _DROPPED_TOGETHER:
        start = math.ceil(recent[0] / _DROPPED_TOGETHER) * _DROPPED_TOGETHER
        recent = [index for index in recent if index >= start]
    return sorted(pinned + recent)


def _newest(indexes: Sequence[int], costs: Sequence[int], room: int) -> list[int]:
    kept: list[int] = []
    for index in reversed(indexes):
        room -= costs[index]
        if room < 0:
            break
        kept.append(index)
    return kept[::-1]
