"""The criteria that a small model can rate. It picks among them, and weighs them."""

import math
from dataclasses import dataclass

from bcrew_adapters.llm.local.record.page import Page
from bcrew_engine.errors import InvalidReply

_BESIDE_IMPACT = 2


@dataclass(frozen=True)
class Scale:
    name: str
    best: str
    signs: str
    """The words with which the model would say that this matters."""
    good: str
    bad: str
    probe: str = "is a very"
    """It follows an option's name, and leads to a word that is `good` or `bad`."""


_IMPACT = Scale(
    "Impact",
    best="It does much good.",
    signs="potential effectiveness impact value ability success benefit quality goal performance",
    good="effective helpful useful beneficial powerful promising valuable",
    bad="ineffective limited weak passive poor bad",
)
_OTHERS = (
    Scale(
        "Cost",
        best="It costs little.",
        signs="cost financial budget economic affordability price money profit",
        good="cheap inexpensive affordable economical low",
        bad="expensive costly",
    ),
    Scale(
        "Ease",
        best="It takes little work.",
        signs="feasibility practical practicality ease simplicity effort complexity",
        good="easy simple straightforward",
        bad="hard difficult complex complicated challenging ambitious",
    ),
    Scale(
        "Safety",
        best="Little can go wrong.",
        signs="risk risks safety security reliability stability likelihood",
        good="safe secure reliable conservative cautious",
        bad="risky dangerous bold",
    ),
    Scale(
        "Appeal",
        best="The people it is for like it.",
        signs="customer customers user appeal demand willingness experience market community",
        good="popular appealing attractive convenient",
        bad="unpopular boring frustrating negative",
    ),
    Scale(
        "Speed",
        best="It shows results soon.",
        signs="time speed deadline timeline timing urgency efficiency",
        good="fast quick immediate",
        bad="slow time lengthy",
    ),
    Scale(
        "Durability",
        best="It still works years from now.",
        signs="long scalability sustainability future growth",
        good="sustainable scalable stable solid robust",
        bad="short temporary limited",
    ),
)


async def weighed(page: Page) -> list[tuple[Scale, float]]:
    """Impact is always one, or doing nothing would win on all the others."""
    asked = await page.asking("What matters most in this decision?")
    odds = await page.call.next_words(f"{asked}What matters most here is the")
    # The root, since a first choice of word takes far more than its share of the probability.
    weights = {
        scale: math.sqrt(sum(odds.get(sign, 0) for sign in scale.signs.split()))
        for scale in (_IMPACT, *_OTHERS)
    }
    picked = [_IMPACT, *sorted(_OTHERS, key=lambda it: -weights[it])[:_BESIDE_IMPACT]]
    if not (found := [(scale, weights[scale]) for scale in picked if weights[scale]]):
        raise InvalidReply("the model named nothing that matters")
    return found


def scale_for(name: str) -> Scale:
    """In a crew of several models, another may have named the criteria."""
    known = (scale for scale in (_IMPACT, *_OTHERS) if scale.name == name)
    probe = f"is, in terms of {name.lower()}, a very"
    return next(known, Scale(name, "", "", "good strong effective", "bad poor weak", probe))
