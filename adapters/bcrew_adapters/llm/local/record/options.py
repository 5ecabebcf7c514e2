"""Courses of action, written as the ends of "We could…", and what humans have ruled out."""

import re
from collections.abc import Sequence

from bcrew_adapters.llm.local.call import Call
from bcrew_adapters.llm.local.prompts import Prompt
from bcrew_adapters.llm.local.record.page import capitalised
from bcrew_adapters.llm.local.scene import flat
from bcrew_engine.debate.addressing import is_question
from bcrew_engine.model import Cue
from bcrew_engine.text import sentences, terms

NOTHING = "Do nothing"

_OPTION_TOKENS = 20
_MOST_WORDS = 12
_SPARE_DRAWS = 2
_SAME_SHARE = 0.6
_STEM_LETTERS = 5
_EMPTY = frozenset(
    terms(
        "a an and any as at be both by choose create do for from have in is it its like make more "
        "my new of offer on or our provide s set some that the their them this to try up us use we "
        "with your"
    )
)
_STOPS = ["\n", ". ", ";", ":", " (", " -", " which", " because", " so ", " but ", " while"]
_TAIL = re.compile(r" (?:to|and|that|for|with|by|as|where|in|on|or|such|like|if|before|after) ")
# Cut here, a phrase would lack its other half.
_OPEN = re.compile(r"\b(?:combination|mix|both)\b(?!.* and )|\b(?:that|to) \w+(?: \w+)?$")
_FORBIDDEN = re.compile(
    r"\b(?:can ?not|can['’]t|must not|may not|won['’]t|will not|not allowed to|ruled out)"
    r"(?: do this:)? (?!wait|only|just)(?P<after>[^,;]+)"
    r"|(?:^|[,;])(?P<before>[^,;]+) (?:is|are) (?:banned|illegal|impossible|not allowed|ruled out)",
    re.IGNORECASE,
)


async def from_topic(call: Call, cue: Cue, context_tokens: int, count: int) -> list[str]:
    """With no debate in view the model ranges wider: it has nothing to copy."""
    question = f'The question is: "{flat(cue.topic, context_tokens // 4)}"'
    task = "List four different courses of action, each in a few words."
    before = await call.render(Prompt(f"{question}\n\n{task}", ""))
    return await list_options(call, before, cue, count)


async def list_options(call: Call, before: str, cue: Cue, count: int) -> list[str]:
    """Up to `count` that differ and that no human forbade, each beginning with a verb."""
    found: list[str] = []
    for draw in range(count + _SPARE_DRAWS):
        listed = "".join(f" {option}.\n{n}. Or we could" for n, option in enumerate(found, 2))
        reply = await call.complete(
            f"{before}Here are the different options:\n1. We could{listed}",
            n_predict=_OPTION_TOKENS,
            stop=_STOPS,
            # Each failed draw makes the next one bolder.
            temperature=0.5 + 0.3 * (draw - len(found)),
            min_p=0.05,
            seed=draw + 1,
        )
        if is_open(option := _phrase(reply.text, cut_off=reply.cut_off), found, cue):
            found.append(option)
        if len(found) == count:
            break
    return [capitalised(option) for option in found]


def is_open(option: str, taken: Sequence[str], cue: Cue) -> bool:
    """Whether it says something, is none of those `taken`, and has not been forbidden."""
    repeats = any(_same(option, other, cue.topic) for other in (*taken, NOTHING))
    return bool(_words(option)) and not repeats and not veto(option, cue)


def veto(option: str, cue: Cue) -> str:
    """The sentence in which a human forbade this option, if any.

    Asked, a small model finds every option as possible as before, so this goes by the words.
    """
    said = (it for line in cue.lines if line.human for it in sentences(line.text))
    return next((it for it in said if not is_question(it) and _forbids(it, option)), "")


def _forbids(sentence: str, option: str) -> bool:
    named = (_words(it["after"] or it["before"]) for it in _FORBIDDEN.finditer(sentence))
    return any(len(words & _words(option)) > len(words) * _SAME_SHARE for words in named)


def _same(option: str, other: str, topic: str) -> bool:
    ours, theirs, given = _words(option), _words(other), _words(topic)
    # "Postgres for our invoicing app" and "MongoDB for our invoicing app" are the two sides.
    if (ours - theirs) & given and (theirs - ours) & given:
        return False
    return len(ours & theirs) > _SAME_SHARE * min(len(ours), len(theirs))


def _words(text: str) -> set[str]:
    return {term.removesuffix("s")[:_STEM_LETTERS] for term in terms(text) if term not in _EMPTY}


def _phrase(text: str, *, cut_off: bool) -> str:
    """Without its stop, and if it runs on, only as far as its last part that fits."""
    for stop in _STOPS:
        text = text.removesuffix(stop)
    text = " ".join(text.replace('"', "").replace("*", "").split()).rstrip(".,")
    text = re.sub(r"^(?:also|just|simply|even|instead|try to|choose to) ", "", text)
    if not cut_off and len(text.split()) <= _MOST_WORDS:
        return text
    heads = [text[: match.start()] for match in _TAIL.finditer(text)]
    fitting = [it for it in heads if 2 < len(it.split()) <= _MOST_WORDS and not _OPEN.search(it)]
    return fitting[-1].rstrip(",") if fitting else ""
