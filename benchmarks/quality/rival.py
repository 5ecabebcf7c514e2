"""The rival: the same model, asked once for several perspectives.

It is told at the start all that the crew's human says on the way. It gets as many perspectives as
the crew took turns, each as long as the crew's mean speech.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from bcrew_engine.prompt import Prompt

from bcrew_engine import forms as f
from bcrew_engine.calls import Caller
from bcrew_engine.errors import InvalidReply
from bcrew_engine.text import clip_tokens, paragraphs
from bcrew_engine.types import Agent, Fault, Usage
from benchmarks.quality import metrics
from benchmarks.quality.metrics import Ratio
from benchmarks.quality.report import Row, Tally, costs
from benchmarks.quality.topics import Topic

_SYSTEM = "You are a sharp, frank adviser who helps people to make decisions."
_TASK = """\
Think this through from several perspectives, among them a devil's advocate's, a tech lead's and a \
product manager's. Write {turns} arguments of about {words} words each. Make each specific, let \
them disagree, and repeat nothing. Then list up to eight options that differ in kind, each in a \
few words, with an unusual one and doing nothing among them. Last, restate my constraints, answer \
my question, and recommend one option with your reasons.\
"""
_CLOSING = ("constraints", "answer", "recommendation")
_LONGEST_CHARS = 4_000
# llama.cpp silently drops a grammar that it cannot read, so this keeps to plain characters.
_SENTENCE = "[A-Z][A-Za-z0-9 ,;:'$%()?!-]{15,250}[.]"
_WORDS_PER_SENTENCE = 18
_TOKENS_PER_WORD, _CLOSING_TOKENS = 3, 1_000


@dataclass(frozen=True)
class Answer:
    arguments: tuple[str, ...]
    options: tuple[str, ...]
    closing: dict[str, str]

    def markdown(self) -> str:
        options = "\n".join(f"- {option}" for option in self.options)
        closing = (f"**{key}:** {text}" for key, text in self.closing.items())
        return paragraphs(*self.arguments, options, *closing)


@dataclass(frozen=True)
class Asking(f.Form[Answer]):
    topic: Topic
    turns: int
    words: int
    """Of each argument."""
    held_to_length: bool
    """A small model writes a third of what it is asked for. Not every provider takes a pattern."""

    def prompt(self, context_tokens: int) -> Prompt:
        argument = self._text(max(1, round(self.words / _WORDS_PER_SENTENCE)))
        schema = f.object_of(
            **dict.fromkeys(self._keys, argument),
            options=f.two_or_more(self._text(1)),
            **dict.fromkeys(_CLOSING, self._text(1)),
        )
        task = paragraphs(_TASK.format(turns=self.turns, words=self.words), f.asking_for(schema))
        most = self.turns * self.words * _TOKENS_PER_WORD + _CLOSING_TOKENS
        return Prompt(_SYSTEM, _brief(self.topic), task, most, schema)

    def read(self, fields: f.Fields) -> Answer:
        arguments = tuple(filter(None, (f.line(fields.get(k), _LONGEST_CHARS) for k in self._keys)))
        if not arguments:
            raise InvalidReply("the reply has no argument")
        closing = {key: f.line(fields.get(key), _LONGEST_CHARS) for key in _CLOSING}
        return Answer(arguments, f.lines(fields.get("options"), 8), closing)

    def _text(self, sentences: int) -> f.Schema:
        pattern = f"^{' '.join([_SENTENCE] * sentences)}$"
        return f.STRING | {"pattern": pattern} if self.held_to_length else f.STRING

    @property
    def _keys(self) -> list[str]:
        # Fixed keys, since no provider holds an array to a length.
        return [f"argument_{n}" for n in range(1, self.turns + 1)]


@dataclass(frozen=True)
class _Choosing(f.Form[str]):
    topic: Topic
    answer: Answer
    options: Sequence[str]
    remark: str

    def prompt(self, context_tokens: int) -> Prompt:
        schema = f.object_of(best=f.one_of(self.options))
        arguments = clip_tokens("\n".join(self.answer.arguments), context_tokens // 2)
        shared = paragraphs(_brief(self.topic), f"Your arguments so far:\n{arguments}")
        task = paragraphs(self.remark, "Which option is best?", f.asking_for(schema))
        return Prompt(_SYSTEM, shared, task, _CLOSING_TOKENS, schema)

    def read(self, fields: f.Fields) -> str:
        if (best := f.line(fields.get("best"))) not in self.options:
            raise InvalidReply("the reply names none of the options")
        return best


def measure(answer: Answer, topic: Topic, calls: list[Usage]) -> Tally:
    options = Ratio(metrics.distinct(answer.options), 1)
    closing = " ".join([*answer.options, *answer.closing.values()])
    return costs(answer.arguments, calls) | {
        Row.FINISHED: metrics.share([len(answer.options) > 1]),
        Row.PROPOSED: options,
        Row.KEPT: options,
        Row.REPEATS: metrics.repeats(answer.arguments),
        Row.ON_TOPIC: metrics.on_topic(topic.question, answer.arguments),
        Row.CONSTRAINT: metrics.share([metrics.has_figure(closing, topic.figure)]),
        Row.TAKEN_UP: metrics.share([metrics.has_figure(answer.markdown(), topic.figure)]),
    }


@dataclass(frozen=True)
class RivalJudge:
    topic: Topic
    answer: Answer
    caller: Caller
    agent: Agent
    """Only to pick the model."""

    @property
    def options(self) -> Sequence[str]:
        return self.answer.options

    async def choose(self, remark: str = "", *, reshuffled: bool = False) -> str | None:
        options = self.options[::-1] if reshuffled else self.options
        form = _Choosing(self.topic, self.answer, options, remark)
        best = await self.caller.fill(self.agent, form)
        return None if isinstance(best, Fault) else best

    async def reconsider(self, fact: str) -> str | None:
        return await self.choose(fact)


def _brief(topic: Topic) -> str:
    return f"{topic.question} {topic.constraint}\n{topic.asked}"
