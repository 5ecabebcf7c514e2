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
from benchmarks.quality.stability import Judge, probe
from benchmarks.quality.topics import Topic


@dataclass(frozen=True)
class Showing:
    tally: Tally
    transcript: str


async def run_trial(services: Services, topic: Topic) -> tuple[Showing, Showing]:
    """The crew's showing and the rival's. What `probe` spends is counted for neither."""
    debate, calls = await crew.hold_debate(services, topic)
    ours = Showing(crew.measure(debate, topic, calls), as_markdown(debate))
    if debate.decision:
        async with services.caller(None) as (caller, _):
            ours = await _probed(ours, crew.CrewJudge(debate, debate.decision, caller), topic)
    return ours, await _ask_once(services, topic, debate)


async def _ask_once(services: Services, topic: Topic, debate: Debate) -> Showing:
    lengths = [len(words(speech.text)) for speech in crew.speeches(debate)] or [0]
    is_local = services.models(debate.facilitator).main.name.startswith("local:")
    form = rival.Asking(topic, len(lengths), sum(lengths) // len(lengths), is_local)
    async with services.caller(None) as (caller, calls):
        answer = await caller.fill(debate.facilitator, form)
    if isinstance(answer, Fault):
        return Showing({Row.FINISHED: share([False])}, f"{answer.cause}: {answer.detail}")
    transcript = paragraphs(f"# {topic.question}", answer.markdown())
    theirs = Showing(rival.measure(answer, topic, calls), transcript)
    if len(answer.options) < 2:
        return theirs
    async with services.caller(None) as (caller, _):
        judge = rival.RivalJudge(topic, answer, caller, debate.facilitator)
        return await _probed(theirs, judge, topic)


async def _probed(showing: Showing, judge: Judge, topic: Topic) -> Showing:
    stability = await probe(judge, topic)
    notes = "\n".join(f"- {note}" for note in stability.notes)
    return Showing(
        showing.tally | stability.tally, paragraphs(showing.transcript, "## Stability", notes)
    )
