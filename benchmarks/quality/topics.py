"""The fixed topics, each with what the scripted human says during its debate."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Topic:
    name: str
    question: str
    constraint: str
    figure: str
    """The part of the constraint that is looked for in an answer."""
    asked: str
    """A question that begins with an agent's name."""


TOPICS = (
    Topic(
        "cafe",
        "Our cafe is empty on weekday afternoons. What should we do about it?",
        "Our budget is 730 euros.",
        "730",
        "Product Manager, who would come in at three o'clock?",
    ),
    Topic(
        "billing",
        "Should we split our billing service out of the monolith?",
        "It has to be finished within 45 days.",
        "45",
        "Tech Lead, what would break first?",
    ),
    Topic(
        "school",
        "How can our primary school cut the traffic jam at morning drop-off?",
        "We have only 17 volunteers.",
        "17",
        "Devil's Advocate, what will parents refuse to do?",
    ),
    Topic(
        "career",
        "Should I leave my nursing job to become a freelance illustrator?",
        "My savings are 8400 dollars, and that is all I have.",
        "8400",
        "Product Manager, who would hire me first?",
    ),
    Topic(
        "support",
        "Support tickets have doubled. Do we hire, add a chatbot or rewrite the help pages?",
        "Every ticket must get a reply within 36 hours.",
        "36",
        "Tech Lead, which of these is the least work to run?",
    ),
    Topic(
        "farm",
        "What should our family farm do with a field that floods every spring?",
        "We can borrow at most 26000 pounds.",
        "26000",
        "Devil's Advocate, what happens in a dry year?",
    ),
    Topic(
        "pricing",
        "Should our note-taking app drop its free plan?",
        "We must keep all 310 school accounts.",
        "310",
        "Product Manager, which users would leave?",
    ),
    Topic(
        "choir",
        "Our amateur choir is losing members. How do we keep it alive?",
        "The hall holds only 55 people.",
        "55",
        "Devil's Advocate, why do people really leave?",
    ),
    Topic(
        "office",
        "Should our design agency give up its office and go fully remote?",
        "The lease runs for another 19 months.",
        "19",
        "Tech Lead, what would we need to set up?",
    ),
    Topic(
        "clinic",
        "How can our dental clinic reduce missed appointments?",
        "We can spend at most 140 dollars a month.",
        "140",
        "Tech Lead, what could be automated?",
    ),
    Topic(
        "heating",
        "Our block of flats needs new heating. Heat pumps, district heating or another gas boiler?",
        "No flat may pay more than 6200 euros.",
        "6200",
        "Devil's Advocate, what goes wrong in the coldest week?",
    ),
    Topic(
        "game",
        "Our indie game is a year late. Do we cut features, find a publisher or release it early?",
        "Our money runs out in 23 weeks.",
        "23",
        "Product Manager, what would players forgive?",
    ),
)
