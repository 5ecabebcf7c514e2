"""The simulated model's replies: made-up prose, as long as was asked for and never repeated."""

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

Kind = Literal[
    "speech",
    "bid",
    "selection",
    "reading",
    "ledger",
    "recap",
    "mode",
    "questions",
    "notes",
    "summary",
    "draft",
    "challenge",
    "answer",
    "record",
]
_KIND_BY_KEY: dict[str, Kind] = {
    "intent": "reading",
    "speeches": "ledger",
    "recap": "recap",
    "mode": "mode",
    "questions": "questions",
    "notes": "notes",
    "faults": "challenge",
}
_KIND_BY_TASK: dict[str, Kind] = {
    "select the next role": "selection",
    "Write the summary.": "summary",
    "Write the answer.": "draft",
    "Write the final answer.": "answer",
}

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
_WORDS_BY_KIND = {"speech": SPEECH_WORDS, "summary": 100, "draft": 500, "answer": 500}
_WORDS_BY_FIELD = {
    "recap": 200,
    "no_choice": 0,
    "name": 4,
    "questions": 20,
    "notes": 450,
    "gist": 30,
    "faults": 35,
    "failure": 40,
    "test": 25,
}
_ITEMS_BY_FIELD = {"faults": 5, "others": 2}
_PHRASE_WORDS, _ITEMS = 12, 3
_OPTION_WORDS = 6
_NEW_OPTION_SHARE = 0.1
# The shares of speeches in which the ledger's model finds each thing.
_OBJECTION_SHARE, _GUESS_SHARE, _DISCOVERY_SHARE, _QUESTION_SHARE = 0.6, 0.3, 0.3, 0.1


def kind_of(request: Request) -> Kind:
    if request.is_bid:
        return "bid"
    if request.schema:
        keys = request.schema["properties"]
        return next((kind for key, kind in _KIND_BY_KEY.items() if key in keys), "record")
    text = request.text
    return next((kind for task, kind in _KIND_BY_TASK.items() if task in text), "speech")


@dataclass
class Replies:
    rng: Random = field(default_factory=lambda: Random(7))

    def answer(self, kind: Kind, request: Request) -> str:
        match kind:
            case "speech" | "summary" | "draft" | "answer":
                return self.prose(_WORDS_BY_KIND[kind])
            case "selection":
                offered = re.findall(r"next role from \[(.*?)\]", request.text)[-1]
                return str(self.rng.choice(re.findall(r"\w+", offered)))
            case "bid":
                return _compact(self._filled(request.schema) | self._bid(request.schema))
            case "reading":
                return json.dumps(_reading(request.text))
            case "ledger":
                return _compact(self._ledger_update(request.text))
            case "mode":
                return _compact(self._filled(request.schema) | {"mode": "decide"})
            case _:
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

    def _bid(self, schema: dict[str, Any]) -> dict[str, object]:
        """Someone always wants the floor, and the facilitator gets about its fifth of it."""
        if "conclude" in schema["properties"]["move"]["enum"]:
            return {"move": "ask", "score": self.rng.choice([10, 10, 85])}
        move = self.rng.choice(["propose", "object", "ask", "build"])
        return {"move": move, "score": self.rng.randint(30, 79), "withdraws": 0}

    def _ledger_update(self, prompt: str) -> dict[str, object]:
        first = int(re.findall(r"Messages (\d+) to \d+ are new", prompt)[-1])
        transcript = prompt.partition("<transcript>")[2].partition("</transcript>")[0]
        options = re.findall(r"^- (.+?)(?: \(.*)?$", _options_in(prompt), re.MULTILINE)
        speeches = [
            self._speech_notes(int(number), text, options)
            for number, speaker, text in re.findall(r"^\[(\d+)\] (.+?): (.+)", transcript, re.M)
            if int(number) >= first and "(human" not in speaker
        ]
        unchanged = ("withdrawn_objections", "answered_questions", "corrected_guesses")
        return {"speeches": speeches, **{key: [] for key in unchanged}}

    def _speech_notes(self, number: int, text: str, options: list[str]) -> dict[str, object]:
        """Every quotation is copied from the speech, because the engine drops any that is not."""

        def option() -> str:
            is_new = not options or self.rng.random() < _NEW_OPTION_SHARE
            return self.prose(_OPTION_WORDS) if is_new else self.rng.choice(options)

        def sentence(share: float) -> str:
            return self.rng.choice(text.split(". ")) if self.rng.random() < share else ""

        objection, guess = sentence(_OBJECTION_SHARE), sentence(_GUESS_SHARE)
        return {
            "number": number,
            "favours": option(),
            "discusses": [option()],
            "objection": objection,
            "objection_to": objection and option(),
            "question_to_humans": sentence(_QUESTION_SHARE),
            "guesses": [guess] if guess else [],
            "discovery": sentence(_DISCOVERY_SHARE),
            "only_repeats": False,
        }

    def _filled(self, schema: dict[str, Any], name: str = "") -> Any:
        if "enum" in schema:
            return self.rng.choice(schema["enum"])
        match schema["type"]:
            case "object":
                return {key: self._filled(it, key) for key, it in schema["properties"].items()}
            case "array":
                count = _ITEMS_BY_FIELD.get(name, _ITEMS)
                return [self._filled(schema["items"], name) for _ in range(count)]
            case "string":
                return self.prose(_WORDS_BY_FIELD.get(name, _PHRASE_WORDS))
            case "boolean":
                return False
            case "number":
                return round(self.rng.random(), 2)
        return self.rng.randint(1, 100)


def _reading(prompt: str) -> dict[str, object]:
    """The whole message is a constraint. If it begins with an agent's id, it is to that agent."""
    text = prompt.rpartition("<message>\n")[2].partition("\n</message>")[0]
    name = text.partition(",")[0].removeprefix("@")
    addressee = name if name in CREW else "none"
    return {"intent": "input", "addressee": addressee, "constraints": [text], "preferences": []}


def _options_in(prompt: str) -> str:
    """The lines of the ledger's list of options."""
    found = re.search(r"^Options:\n((?:- .*\n)+)", prompt, re.MULTILINE)
    return found[1] if found else ""


def _compact(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))
