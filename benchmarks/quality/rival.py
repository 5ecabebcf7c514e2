"""The rival: the same model, asked once for several perspectives.

It is told at the start all that the crew's human says on the way. It gets as many perspectives as
the crew took turns, each as long as the crew's mean speech.
"""

from bcrew_engine.calls import Caller
from bcrew_engine.llm import Request, user_message
from bcrew_engine.structured import Schema, ask_for_json
from bcrew_engine.text import paragraphs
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
_TOKENS_PER_WORD, _CLOSING_TOKENS = 3, 1_000


class Answer(Schema):
    arguments: list[str]
    options: list[str]
    constraints: str = ""
    answer: str = ""
    recommendation: str = ""

    @property
    def closing(self) -> str:
        options = "\n".join(f"- {option}" for option in self.options)
        return paragraphs(options, self.constraints, self.answer, self.recommendation)

    def markdown(self) -> str:
        return paragraphs(*self.arguments, self.closing)


async def ask(caller: Caller, agent: Agent, topic: Topic, turns: int, words: int) -> Answer | Fault:
    """`agent` only picks the model. `words` is the length of each argument."""
    message = paragraphs(
        f"{topic.question} {topic.constraint}\n{topic.asked}",
        _TASK.format(turns=turns, words=words),
        ask_for_json(Answer),
    )
    output_tokens = turns * words * _TOKENS_PER_WORD + _CLOSING_TOKENS
    request = Request(_SYSTEM, user_message(message), output_tokens)
    return await caller.parse(agent, lambda profile: request, Answer)


def measure(answer: Answer, topic: Topic, calls: list[Usage]) -> Tally:
    return costs(answer.arguments, calls) | {
        Row.FINISHED: metrics.share([len(answer.options) > 1]),
        Row.KEPT: Ratio(metrics.distinct(answer.options), 1),
        Row.REPEATS: metrics.repeats(answer.arguments),
        Row.ON_TOPIC: metrics.on_topic(topic.question, answer.arguments),
        Row.CONSTRAINT: metrics.share([metrics.has_figure(answer.closing, topic.figure)]),
        Row.TAKEN_UP: metrics.share([metrics.has_figure(answer.markdown(), topic.figure)]),
    }
