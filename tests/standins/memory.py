"""A workspace whose channels and roles can be changed, and debates to remember in it."""

from datetime import timedelta
from itertools import count

from bcrew.memory import Asker, Memory
from bcrew.settings import Sources, read_settings
from bcrew.wiring import Services
from bcrew_adapters.chat.platform import Place
from bcrew_engine.calls import Caller
from bcrew_engine.debate import events as e
from bcrew_engine.types import Person, Thread
from standins.debates import ScriptedModel, opened, reply, speech

_serial = count(1)
_LONG_AGO = e.now() - timedelta(seconds=600)


def past_debate(topic, thread=None, *, choice="", owner="", answer="", turned_out="", **fields):
    """The log of a debate that has ended. Each is newer than the one before."""
    at = _LONG_AGO + timedelta(milliseconds=10 * next(_serial))
    first = opened(topic=topic, thread=thread, at=at, **fields)
    log = [first if thread else first.model_copy(update={"opener": Person(id="", name="User")})]
    if answer:
        log += [e.EndRequested(), *speech("facilitator", answer, kind="answer")]
    log.append(e.DebateEnded(reason="user", summed_up=True))
    if choice:
        log.append(e.OutcomeDecided(choice=choice, by="Mina", owner=owner, announce=False))
    if turned_out:
        log += [e.ReviewAsked(outcome=len(log)), reply(turned_out, manner="review")]
    return log


def credulously(call):
    """A model that searches for "pricing", and cites every debate that it is shown."""
    fields = call.schema.model_fields
    if "search_words" in fields:
        return {"search_words": ["pricing"]}
    return {"sources": [*range(1, 9)], "relevant": [*range(1, 9)], "answer": "You chose a cap."}


class Team:
    """It is its own platform. A channel is named for its audience until that is changed."""

    def __init__(self, store, home):
        self.store = store
        self.model = ScriptedModel()
        self.model.fills = credulously
        self.caller = Caller(self.model.models, backoff_s=())
        settings = read_settings(Sources({}, {"BCREW_HOME": str(home)}))
        self.memory = Memory(Services(settings, store, self.model.models))
        self.audiences = {}
        self.checked = []

    async def audience(self, place):
        self.checked.append(place.channel)
        return self.audiences.get(place.channel, place.channel.partition("-")[0])

    async def role(self, place, person_id):
        return "guest" if person_id == "Guest" else "member"

    def link(self, opened):
        return f"https://chat.example/{opened.thread.channel}/{opened.thread.id}"

    def asker(self, channel="public", who="Mina", workspace="T1", platform="slack"):
        """With no channel, at a terminal."""
        person = Person(id=who, name=who)
        return (
            Asker(person, Place(platform, workspace, channel), self) if channel else Asker(person)
        )

    async def held(self, topic, channel="public", workspace="T1", platform="slack", **parts):
        place = {"platform": platform, "workspace": workspace, "channel": channel}
        thread = Thread(id=f"t{next(_serial)}", **place) if channel else None
        return await self.store.create(past_debate(topic, thread, **parts))

    async def command(self, text, *where, **who):
        verb, _, rest = text.partition(" ")
        return await self.memory.answer(self.asker(*where, **who), verb, rest)

    async def recall(self, question="What did we settle on for fees?", *where, but="", **who):
        return await self.memory.recall(self.asker(*where, **who), question, self.caller, but)

    async def briefed(self, topic="New pricing?", *where, **who):
        return await self.memory.briefed(
            self.asker(*where, **who), opened(topic=topic), self.caller
        )

    @property
    def prompts(self):
        return [call.text for call in self.model.other_calls]
