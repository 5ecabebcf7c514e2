"""The first few words of a speech.

Left alone, a small model agrees with everyone, in a list, in the third person. Given the start of
a sentence, it keeps to that stance. The rest of the sentence is its own.
"""

from dataclasses import dataclass

from bcrew_engine.types import Agent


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
    "customer": Voice(
        "As the buyer, what do you do today, and what would make you switch?",
        "Speaking as a buyer, I would only pay for this if",
        ("I would not bother with that unless", "on a busy day I just want", "what annoys me is"),
        ("Right now I simply", "I would give up as soon as", "I would come back if"),
    ),
    "designer": Voice(
        "Which step would confuse a person most, and how could it be simpler?",
        "The first time someone tries this, they will get stuck when",
        ("people will be confused when", "that is one step too many, so", "it is easier to use if"),
        ("I would remove", "The first thing they see should be", "Let's watch five people try"),
    ),
    "finance": Voice(
        "What does this cost, what does it earn, and when does it pay back?",
        "The biggest cost here is",
        ("that only pays off if", "you have not counted the cost of", "our margin shrinks when"),
        ("To break even, we need", "I would cap the spending at", "I would approve it if"),
    ),
    "security": Voice(
        "How could someone steal, cheat or leak data here, and what would stop them?",
        "A dishonest person could abuse this by",
        ("that is unsafe if someone", "a thief could use that to", "private data could leak when"),
        ("To prevent that, we should", "We should never store", "We would notice it by"),
    ),
    "marketer": Voice(
        "How will people hear about this, and what message would make them care?",
        "To get people talking about this, I would",
        ("nobody will hear of that unless we", "our selling point is", "we stand out only if"),
        ("We can reach the first customers at", "Our message should be that", "I would advertise"),
    ),
    "wildcard": Voice(
        "What is a surprising, completely different way to reach the same goal?",
        "Here is a stranger idea: we could",
        ("let's do the opposite and", "forget that, and imagine we", "a circus would solve it by"),
        ("It might work because", "Nobody else would dare to", "Then we would no longer need"),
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
        f"Speaking as {agent.name}, my main concern is",
        ("from where I stand, the risk is that", "I would add that"),
        ("So I would", "We should first"),
    )
