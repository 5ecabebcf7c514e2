"""The questions of a record, asked after one view of the debate, which the server reads once."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from bcrew_adapters.llm.local.call import Call
from bcrew_adapters.llm.local.prompts import Prompt
from bcrew_adapters.llm.local.scene import flat, scene
from bcrew_adapters.llm.local.sentences import novelty, plainness, write_sentence
from bcrew_engine.answer.scoring import unattributed
from bcrew_engine.debate.evidence import figures, figures_given
from bcrew_engine.errors import InvalidReply
from bcrew_engine.model import Cue

# With a seed, the same debate gives the same record.
_STEADY = {"temperature": 0.4, "min_p": 0.1, "seed": 1}
_GOOD_ENOUGH = 0.6
_UNRANKED = 1e-5
"""About the probability of a word that is too unlikely for the server to list."""


@dataclass
class Page:
    call: Call
    cue: Cue
    context_tokens: int
    _written: list[str] = field(default_factory=list)

    async def asking(self, question: str) -> str:
        debate = scene(unattributed(self.cue), self.context_tokens // 2)
        return await self.call.render(Prompt(f"{debate}\n\n{question}", ""))

    def short(self, text: str) -> str:
        return flat(text, self.context_tokens // 16)

    def supposing(self, option: str) -> str:
        return f"If we {uncapitalised(self.short(option))},"

    async def finish(self, before: str) -> str:
        """The rest of a sentence, as a sentence of its own, or nothing if no whole one came."""
        rest = await write_sentence(self.call, before, _STEADY, self._merit, brief=True) or ""
        self._written.append(rest)
        return capitalised(rest)

    def _merit(self, text: str) -> float:
        told = [self.cue.topic, *(line.text for line in self.cue.lines if line.human)]
        if set(figures(text)) - figures_given(" ".join(told)):
            return 0.1
        return min(1, novelty(text, self._written) * plainness(text) / _GOOD_ENOUGH)


def leaning(odds: Mapping[str, float], yes: str, no: str) -> float:
    """The log of how much likelier the next word is to be one of `yes` than one of `no`."""
    pro, contra = (sum(odds.get(word, 0) for word in words.split()) for words in (yes, no))
    if not pro and not contra:
        raise InvalidReply("the model gave no rating")
    return math.log((pro + _UNRANKED) / (contra + _UNRANKED))


def capitalised(text: str) -> str:
    text = text.strip()
    return text[:1].upper() + text[1:]


def uncapitalised(text: str) -> str:
    return text[:1].lower() + text[1:]
