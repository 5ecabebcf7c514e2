"""Debates for engine tests: logs written by hand, and a stage with a scripted model."""

import asyncio
import inspect
from itertools import count
from pathlib import Path
from random import Random

from bcrew_adapters.search import search
from bcrew_agents.registry import AgentRegistry
from bcrew_engine.budget import Allowance
from bcrew_engine.debate import events as e
from bcrew_engine.debate.event_log import EventLog
from bcrew_engine.debate.reducer import fold, replay
from bcrew_engine.debate.runner import Runner, RunOptions
from bcrew_engine.debate.state import Speech
from bcrew_engine.errors import InvalidReply, ModelError
from bcrew_engine.types import Bid, Fault, Person, Usage
from standins.forms import answer

CREW = AgentRegistry.load(Path("no-agents-of-our-own")).crew()
AGENTS = {agent.id: agent for agent in CREW}
MINA = Person(id="U1", name="Mina")
_serial = count()


def fresh():
    """A sentence that shares no word with any other."""
    n = next(_serial)
    return f"Alpha{n} beta{n} gamma{n}."


def opened(*, crew=CREW, topic="Deliver by bicycle?", thread=None, documents=(), **rules):
    rules = e.Rules(**{"opening": False} | rules)
    return e.DebateOpened(
        topic=topic, crew=crew, rules=rules, opener=MINA, thread=thread, documents=documents
    )


def reply(text="What about rain?", **fields):
    return e.HumanReplied(message_id=f"m{next(_serial)}", author=MINA, text=text, **fields)


def speech(speaker, text=None, point="", kind="turn"):
    bids = (Bid(agent=speaker, score=50, point=point),) if point else ()
    started = e.SpeechStarted(speaker=speaker, kind=kind, bids=bids)
    return [started, e.SpeechFinished(text=text or fresh())]


def after(debate, *steps):
    """Fold events, lists of events and speakers' ids, showing all that each announces."""
    for step in steps:
        events = speech(step) if isinstance(step, str) else step
        debate = fold(debate, events if isinstance(events, list) else [events])
        debate = fold(debate, [e.Shown()] * len(debate.outbox))
    return debate


def debate_of(*steps, **options):
    return after(replay("d", [opened(**options)]), *steps)


def bids(**scores):
    return [Bid(agent=agent, score=score) for agent, score in scores.items()]


def failure(cause, model="test:model", **facts):
    return ModelError(Fault(cause=cause, model=model), **facts)


def sensibly(form):
    prompt = form.prompt(8_000)
    return answer(prompt.tail, prompt.schema)


class Tally(list):
    """A meter that refuses nothing, and keeps what it was told."""

    def __init__(self):
        super().__init__()
        self.reserved = []

    async def reserve(self, tokens):
        self.reserved.append(tokens)

    def __call__(self, usage):
        self.append(usage)


class ScriptedModel:
    """`scores` and `says` are functions of the cue and `fills` of the form, and all may be async.

    A speech is a string or a list of chunks, errors to raise and events to wait for.
    """

    def __init__(self, name="test:model"):
        self.name = name
        self.parallel = True
        self.scores = lambda cue: 10 if cue.agent.facilitates else 60
        self.says = lambda cue: fresh()
        self.fills = sensibly
        self.cues = []
        self.forms = []
        self.running = 0

    @property
    def calls(self):
        return len(self.cues) + len(self.forms)

    def given(self, kind):
        return [form for form in self.forms if isinstance(form, kind)]

    def asked(self, job):
        return [cue for cue in self.cues if cue.job == job]

    async def bid(self, cue, meter):
        self.cues.append(cue)
        score = await self._call(self.scores, cue, meter)
        return score if isinstance(score, Bid) else Bid(agent=cue.agent.id, score=score)

    async def speak(self, cue, meter):
        self.cues.append(cue)
        script = await self._call(self.says, cue, meter)
        self.running += 1
        try:
            for part in [script] if isinstance(script, str) else script:
                if isinstance(part, Exception):
                    raise part
                if isinstance(part, asyncio.Event):
                    await part.wait()
                else:
                    yield part
        finally:
            self.running -= 1

    def trims(self, cue):
        return False

    async def fill(self, form, meter):
        self.forms.append(form)
        fields = await self._call(self.fills, form, meter)
        try:
            return form.read(fields)
        except InvalidReply:
            raise failure("invalid", self.name) from None

    async def _call(self, script, cue, meter):
        await meter.reserve(100)
        meter(Usage(model=self.name, input_tokens=90, output_tokens=10))
        self.running += 1
        try:
            said = script(cue)
            said = await said if inspect.isawaitable(said) else said
        finally:
            self.running -= 1
        if isinstance(said, Exception):
            raise said
        return said


class RecordingSink:
    def __init__(self):
        self.streams = True
        self.news = []
        self.frames = []
        self.waits = []
        self.reader_done = asyncio.Event()
        self.reader_done.set()

    def of(self, kind):
        return [news for news in self.news if isinstance(news, kind)]

    async def wait(self, seconds):
        self.waits.append(seconds)
        if seconds:
            await self.reader_done.wait()

    async def begin(self, debate, speech):
        self.frames.append(speech.text)
        return (f"post{speech.position}",)

    def extend(self, text):
        self.frames.append(text)

    async def show(self, debate, outgoing):
        self.news.append(outgoing.news)
        return ()


class Stage:
    def __init__(self, store):
        self.store = store
        self.model = ScriptedModel()
        self.understudies = {}
        self.sink = RecordingSink()
        self.tuning = {"pace_wpm": 0, "allowance": Allowance(), "backoff_s": (0, 0, 0)}

    async def open(self, *events, **options):
        self.id = await self.store.create([opened(**options), *events])

    async def drive(self):
        with self.store.subscribe(self.id) as bell:
            self.event_log = await EventLog.claim(self.store, self.id, bell)
            tuning = RunOptions(search=search, rng=Random(1), **self.tuning)
            return await Runner(self.event_log, self.sink, self.cast, tuning).run()

    async def run(self, *events, **options):
        await self.open(*events, **options)
        return await self.drive()

    async def start(self, **options):
        await self.open(**options)
        return asyncio.create_task(self.drive())

    async def human(self, event):
        await self.store.add(self.id, event, key=str(next(_serial)))

    async def then(self, event):
        await self.human(event)
        return await self.drive()

    async def stored(self):
        return replay(self.id, await self.store.read(self.id))

    def cast(self, agent):
        return self.understudies.get(agent.id, self.model)


def speakers(debate):
    return [m.agent.id if isinstance(m, Speech) else "user" for m in debate.messages]


async def until(condition, within_s=30):
    """The limit only turns a hang into a failure."""
    async with asyncio.timeout(within_s):
        while not (found := condition()):  # noqa: ASYNC110
            await asyncio.sleep(0.005)
    return found
