"""The first few words of a speech.

Left alone, a small model agrees with everyone, in a list, in the third person. Given the start of
a sentence, it keeps to that stance. The rest of the sentence is its own.
"""

from dataclasses import dataclass

from bcrew_engine.values import Agent


@dataclass(frozen=True)
class Voice:
    opens: str
    replies: tuple[str, ...]
    """They follow the name of whom it answers, and take turns."""
    follows: tuple[str, ...]
    """They start its second sentence."""


_BUILT_IN = {
    "devil": Voice(
        "I expect this to fail, because",
        ("I doubt that, because", "you are assuming that", "that goes wrong when"),
        ("What happens when", "The real risk is that", "I would not trust it until"),
    ),
    "tech": Voice(
        "To make this work, we would need",
        ("the simplest fix for that is to", "in practice that takes", "I can solve that with"),
        ("The hardest part is", "My rough guess is that it costs", "The first thing to break is"),
    ),
    "pm": Voice(
        "I picture one customer who",
        ("what our customers really want is", "I would start smaller, with", "I care more about"),
        ("So I would first try", "We will know it works if", "Next week, let's test"),
    ),
    "facilitator": Voice(
        "We have to decide whether",
        ("the real disagreement here is whether", "nobody has yet explained how"),
        ("How could we", "What would"),
    ),
}


def voice(agent: Agent) -> Voice:
    return _BUILT_IN.get(agent.id) or Voice(
        f"As the {agent.name}, my main concern is",
        (f"as the {agent.name}, I worry that", f"as the {agent.name}, I would add that"),
        ("So I would", "We should first"),
    )
