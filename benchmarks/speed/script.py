"""What the loopback model says: made-up prose, as long as was asked for and never repeated."""

import json
import re
from dataclasses import dataclass, field
from random import Random
from typing import Any, Literal

from standins.models import Request

BYTES_PER_TOKEN = 4
SPEECH_WORDS = 80
PROMPT_TOKENS = 200
TOPIC = "Should a bakery deliver by bicycle?"
CREW = ("facilitator", "ada", "bram", "cleo", "dev")

Job = Literal["speech", "summary", "bid", "form", "selection"]

_WORDS = re.findall(
    r"\w+",
    """bread oven flour route rider crate rain hill order price shop street dawn loaf cart van fuel
    wage shift queue rent lease trial week month cost loss gain risk plan test map lane park box lid
    strap wheel chain tyre lock bell lamp coat bag list call note card cash bill tax fee tip sale
    stock waste crust dough yeast salt milk cake bun roll pie tart cafe hotel school office flat
    door gate step lift yard town river bridge mile hour day night noon winter summer wind snow
    heat early late fresh stale warm cold wet dry cheap dear slow quick small large short long
    heavy light near far busy quiet spare steady carry bake send bring load pack ride climb wait
    pay earn save spend hire train count weigh check track ask tell sell buy lend borrow keep drop
    miss reach serve start stop grow shrink break mend the a of to in on for with by at and or but
    so if when then each every some more less than before after while until because customer
    morning delivery kitchen counter weekend payment""",
)
_SUMMARY_WORDS = 180
_WORDS_BY_FIELD = {"recap": 200, "no_choice": 0, "name": 4, "failure": 30}
_ITEMS_BY_FIELD = {"approaches": 8, "others": 2}
_PHRASE_WORDS, _ITEMS = 12, 3


def job_of(request: Request) -> Job:
    if request.is_bid:
        return "bid"
    if request.schema:
        return "form"
    if "select the next role" in request.text:
        return "selection"
    return "summary" if "Write the summary." in request.text else "speech"


@dataclass
class Script:
    rng: Random = field(default_factory=lambda: Random(7))

    def answer(self, job: Job, request: Request) -> str:
        match job:
            case "speech":
                return self.prose(SPEECH_WORDS)
            case "summary":
                return self.prose(_SUMMARY_WORDS)
            case "selection":
                offered = re.findall(r"next role from \[(.*?)\]", request.text)[-1]
                return str(self.rng.choice(re.findall(r"\w+", offered)))
            case "bid":
                return _compact(self._filled(request.schema) | self._hand(request.schema))
            case "form":
                return _compact(self._filled(request.schema))

    def persona(self, name: str) -> str:
        """An agent's file for `bcrew`, and the same text as AutoGen's system message."""
        head = (
            f"# {name.title()}\n\n## Role\n{self.prose(14)}\n\n"
            f"## Interest Criteria\n- {self.prose(10)}\n- {self.prose(10)}\n\n## System Prompt\n"
        )
        return (head + self.prose(PROMPT_TOKENS))[: PROMPT_TOKENS * BYTES_PER_TOKEN]

    def prose(self, words: int) -> str:
        drawn = self.rng.choices(_WORDS, k=words)
        sentences = (" ".join(drawn[at : at + 16]) for at in range(0, words, 16))
        return " ".join(f"{sentence.capitalize()}." for sentence in sentences)

    def _hand(self, schema: dict[str, Any]) -> dict[str, object]:
        """Someone always wants the floor, and the facilitator gets about its fifth of it."""
        if "conclude" in schema["properties"]["move"]["enum"]:
            return {"move": "ask", "score": self.rng.choice([10, 10, 85])}
        move = self.rng.choice(["propose", "object", "ask", "build"])
        return {"move": move, "score": self.rng.randint(30, 79), "concedes": False, "because": 0}

    def _filled(self, schema: dict[str, Any], name: str = "") -> Any:
        if "enum" in schema:
            return self.rng.choice(schema["enum"])
        match schema["type"]:
            case "object":
                return {key: self._filled(it, key) for key, it in schema["properties"].items()}
            case "array":
                count = _ITEMS_BY_FIELD.get(name, _ITEMS)
                return [self._filled(schema["items"]) for _ in range(count)]
            case "string":
                return self.prose(_WORDS_BY_FIELD.get(name, _PHRASE_WORDS))
            case "boolean":
                return False
            case "number":
                return round(self.rng.random(), 2)
        return self.rng.randint(1, 100)


def _compact(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))
