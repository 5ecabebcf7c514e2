"""One topic, put to both sides."""

from dataclasses import dataclass

from bcrew.export.markdown import as_markdown
from bcrew.wiring import Services
from bcrew_engine.debate.state import Debate
from bcrew_engine.text import paragraphs
from bcrew_engine.types import Fault
from benchmarks.quality import crew, rival
from benchmarks.quality.metrics import share, words
from benchmarks.quality.report import Row, Tally
from benchmarks.quality.topics import Topic


@dataclass(frozen=True)
class Outcome:
    tally: Tally
    transcript: str


async def run_trial(services: Services, topic: Topic) -> tuple[Outcome, Outcome]:
    """The crew's outcome and the rival's."""
    debate, calls = await crew.hold_debate(services, topic)
    ours = Outcome(crew.measure(debate, topic, calls), as_markdown(debate))
    return ours, await _ask_once(services, topic, debate)


async def _ask_once(services: Services, topic: Topic, debate: Debate) -> Outcome:
    lengths = [len(words(speech.text)) for speech in crew.speeches(debate)] or [0]
    mean_words = sum(lengths) // len(lengths)
    async with services.caller(None) as (caller, calls):
        answer = await rival.ask(caller, debate.facilitator, topic, len(lengths), mean_words)
    if isinstance(answer, Fault):
        return Outcome({Row.FINISHED: share([False])}, f"{answer.cause}: {answer.detail}")
    transcript = paragraphs(f"# {topic.question}", answer.markdown())
    return Outcome(rival.measure(answer, topic, calls), transcript)
