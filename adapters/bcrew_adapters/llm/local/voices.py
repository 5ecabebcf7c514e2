"""The first few words of a speech.

Left alone, a small model agrees with everyone, in a list, in the third person. Given the start of
a sentence, it keeps to that stance. The rest of the sentence is its own.
"""

from dataclasses import dataclass

from bcrew_engine.values import Agent


@dataclass(frozen=True)
class Voice:
    question: str
    """A small model answers a plain question better than it plays a part."""
    opens: str
    replies: tuple[str, ...]
    """They follow the name of whom it answers, and take turns."""
    follows: tuple[str, ...]
    """They start its second sentence."""


_BUILT_IN = {
    "devil": Voice(
        "What is the biggest practical disadvantage of this idea?",
        "My problem with this is that",
        ("I doubt that, because", "you are assuming that", "that goes wrong when"),
        ("We could lose", "The real risk is that", "I won't believe it until", "Who pays when"),
    ),
    "tech": Voice(
        "What exactly would we have to buy, build or set up, and at what cost?",
        "To make this work, I would use",
        ("the simplest fix for that is to", "I can solve that with", "in practice we would need"),
        ("The hardest part is", "My rough guess is that it takes", "The cheapest way is to"),
    ),
    "pm": Voice(
        "Who would want this most, and what is the smallest trial we could run?",
        "I picture one customer who wants",
        ("what our customers really want is", "I would start smaller, with", "I care more about"),
        ("So for two weeks, let's offer", "We will know it works if", "I would drop it if"),
    ),
    "facilitator": Voice(
        "What do the speakers disagree about?",
        "We have to decide whether",
        ("the real disagreement here is whether", "nobody has yet explained how"),
        ("How could we", "What would"),
    ),
}


def voice(agent: Agent) -> Voice:
    return _BUILT_IN.get(agent.id) or Voice(
        f"What matters here to you? You look out for: {agent.interests or agent.role}",
        f"As the {agent.name}, my main concern is",
        ("from where I stand, the risk is that", "I would add that"),
        ("So I would", "We should first"),
    )
