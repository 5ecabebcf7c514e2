"""The crew's side: a real debate with a scripted human, and what is measured of it."""

from collections import deque
from uuid import uuid4

from bcrew.export.markdown import as_markdown
from bcrew.i18n import tr
from bcrew.opening import DebateRequest
from bcrew.wiring import Services
from bcrew_engine.debate import events as e
from bcrew_engine.debate.event_log import EventLog
from bcrew_engine.debate.runner import Runner
from bcrew_engine.debate.state import Debate, Outgoing, Speech
from bcrew_engine.errors import ModelError
from bcrew_engine.ports import Store
from bcrew_engine.types import Person, Usage
from benchmarks.quality import metrics
from benchmarks.quality.metrics import Ratio, Turn
from benchmarks.quality.report import Row, Tally, costs
from benchmarks.quality.topics import Topic

_HUMAN = Person(id="", name="User")
_CONSTRAINT_AFTER_TURNS, _QUESTION_AFTER_TURNS = 3, 5


class _Human:
    """A publisher that reads at once, and replies when so many turns have been taken."""

    streams = False

    def __init__(self, store: Store, topic: Topic) -> None:
        self._store = store
        self.replies = deque(
            [(_CONSTRAINT_AFTER_TURNS, topic.constraint), (_QUESTION_AFTER_TURNS, topic.asked)]
        )

    async def wait(self, seconds: float) -> None:
        pass

    async def begin(self, debate: Debate, speech: Speech) -> tuple[str, ...]:
        return ()

    def extend(self, text: str) -> None:
        pass

    async def show(self, debate: Debate, outgoing: Outgoing) -> tuple[str, ...]:
        spoke = isinstance(outgoing.news, Speech)
        if spoke and self.replies and debate.turns_taken >= self.replies[0][0]:
            await self.go_on(debate)
        return ()

    async def go_on(self, debate: Debate) -> None:
        event = _reply(self.replies.popleft()[1]) if self.replies else e.EndRequested()
        await self._store.add(debate.id, event, key=uuid4().hex)


async def hold_debate(services: Services, topic: Topic) -> tuple[Debate, list[Usage]]:
    """Raises `ModelError` if the model stops answering."""
    store, settings = services.store, services.settings
    opened = DebateRequest(topic.question).open(_HUMAN, settings)
    debate_id, human = await store.create([opened]), _Human(store, topic)
    while True:
        with store.subscribe(debate_id) as notifications:
            event_log = await EventLog.claim(store, debate_id, notifications)
            debate = await Runner(
                event_log, human, services.models, services.run_options(paced=False)
            ).run()
        if debate.reason == "provider" and debate.fault:
            raise ModelError(debate.fault)
        if debate.phase == "ended" and not human.replies:
            spent = (it for it in await store.read(debate_id) if isinstance(it, e.TokensSpent))
            return debate, [call for event in spent for call in event.calls]
        await human.go_on(debate)


def speeches(debate: Debate) -> list[Speech]:
    return [it for it in debate.messages if isinstance(it, Speech) and it.kind != "summary"]


def measure(debate: Debate, topic: Topic, calls: list[Usage]) -> Tally:
    said, decision = speeches(debate), debate.decision
    texts = [speech.text for speech in said]
    kept = [option.name for option in decision.options] if decision else []
    record = as_markdown(debate).partition(f"## {tr('sessions.transcript')}")[0]
    names = [agent.name for agent in debate.crew]
    return costs(texts, calls) | {
        Row.FINISHED: metrics.share([decision is not None]),
        Row.KEPT: Ratio(metrics.distinct(kept), 1),
        Row.REPEATS: metrics.repeats(texts),
        Row.ON_TOPIC: metrics.on_topic(topic.question, texts),
        Row.LARGEST: metrics.largest_share([speech.agent.id for speech in said]),
        Row.ANSWERED: metrics.answered(_turns(debate), names, debate.facilitator.name),
        Row.CONSTRAINT: metrics.share([metrics.has_figure(record, topic.figure)]),
        Row.TAKEN_UP: metrics.share([metrics.has_figure(" ".join(texts), topic.figure)]),
    }


def _reply(text: str) -> e.HumanReplied:
    return e.HumanReplied(
        message_id=uuid4().hex, author=_HUMAN, text=text, read="first", piped=True
    )


def _turns(debate: Debate) -> list[Turn]:
    return [
        Turn(it.agent.name, it.text)
        if isinstance(it, Speech)
        else Turn(it.author.name, it.text, human=True)
        for it in debate.messages
        if not isinstance(it, Speech) or it.kind != "summary"
    ]
