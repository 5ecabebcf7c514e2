"""Made-up debates of one workspace, in English and Korean by turns, and searches over them."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import accumulate
from random import Random
from string import ascii_lowercase

from bcrew_engine.debate import events as e
from bcrew_engine.ports import workspace_team
from bcrew_engine.types import Person, Thread
from standins.debates import CREW

TEAM = workspace_team("slack", "T1")
PUBLIC = frozenset(f"C{number}" for number in range(20))
_PRIVATE = [f"G{number}" for number in range(480)]
_VOCABULARY, _TOPIC_WORDS, _ANSWER_WORDS, _CHOICE_WORDS = 20_000, 12, 500, 6
_ZIPF = list(accumulate(1 / rank for rank in range(1, _VOCABULARY + 1)))
_FACILITATOR = next(agent for agent in CREW if agent.facilitates)
_START = datetime(2026, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class Language:
    name: str
    words: list[str]
    """The commonest first."""
    endings: list[str]
    question: str

    def text(self, rng: Random, length: int) -> str:
        words = rng.choices(self.words, cum_weights=_ZIPF, k=length)
        return " ".join(map(str.__add__, words, rng.choices(self.endings, k=length)))

    def searches(self, rng: Random) -> dict[str, str]:
        """One of each kind."""
        usual = " ".join(rng.sample(self.words[100:2_000], 3))
        return {
            "A rare word": rng.choice(self.words[5_000:]),
            "A question with three usual words": self.question.format(usual),
            "One of the five commonest words": rng.choice(self.words[:5]),
            "A topic of 100 words": self.text(rng, 100),
        }


def _words(letters: str, shortest: int, longest: int) -> list[str]:
    rng = Random(letters)
    lengths = (rng.randint(shortest, longest) for _ in range(_VOCABULARY))
    return ["".join(rng.choices(letters, k=length)) for length in lengths]


_SYLLABLES = "".join(map(chr, range(0xAC00, 0xD7A4, 14)))
LANGUAGES = (
    Language(
        "English",
        _words(ascii_lowercase, 4, 9),
        ["", "", "", "", "s"],
        "what did we decide about {}?",
    ),
    Language(
        "Korean",
        _words(_SYLLABLES, 2, 3),
        ["", "", "은", "이", "을", "의", "에서", "합니다"],
        "{}에 대해 어떻게 결정했지?",
    ),
)
COMMONEST = " ".join(word for language in LANGUAGES for word in language.words[:16])
"""As many words as a search uses. Each is in nearly every debate of its language."""


def debate(number: int) -> list[e.Event]:
    """Only what the index reads of it. One in a hundred is in a public channel."""
    rng, language = Random(number), LANGUAGES[number % 2]
    channel = rng.choice(sorted(PUBLIC) if number % 200 < 2 else _PRIVATE)
    opened = e.DebateOpened(
        at=_START + timedelta(minutes=number),
        topic=language.text(rng, _TOPIC_WORDS),
        crew=(_FACILITATOR,),
        rules=e.Rules(max_turns=0),
        opener=Person(id="U1", name="Mina"),
        thread=Thread(platform="slack", workspace="T1", channel=channel, id=str(number)),
    )
    return [
        opened,
        e.SpeechStarted(speaker=_FACILITATOR.id, kind="answer"),
        e.SpeechFinished(text=language.text(rng, _ANSWER_WORDS)),
        e.DebateEnded(reason="user", summed_up=True),
        e.OutcomeDecided(choice=language.text(rng, _CHOICE_WORDS), by="Mina"),
    ]
