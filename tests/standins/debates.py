"""Debates for engine tests: logs written by hand, and a stage with a scripted model."""

import asyncio
import inspect
import json
import re
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from random import Random
from typing import NamedTuple

from bcrew_adapters.search import search
from bcrew_agents.registry import AgentRegistry
from bcrew_engine.budget import Allowance
from bcrew_engine.debate import events as e
from bcrew_engine.debate.event_log import EventLog
from bcrew_engine.debate.reducer import fold, replay
from bcrew_engine.debate.runner import Runner, RunOptions
from bcrew_engine.debate.state import Speech
from bcrew_engine.errors import InvalidReply, ModelError
from bcrew_engine.llm import Models, Profile, Request
from bcrew_engine.structured import json_schema, parse_reply
from bcrew_engine.types import Agent, Bid, Fault, Mode, Person, Usage
from standins.replies import answer, written

CREW = AgentRegistry.load(Path("no-agents-of-our-own")).crew()
AGENTS = {agent.id: agent for agent in CREW}
MINA = Person(id="U1", name="Mina")
_serial = count()


def fresh():
    """A sentence that shares no word with any other."""
    n = next(_serial)
    return f"Alpha{n} beta{n} gamma{n}."


def opened(
    *, crew=CREW, topic="Deliver by bicycle?", thread=None, documents=(), mode=None, **fields
):
    """`fields` are the rules' or the event's own."""
    rules = e.Rules(**{"opening": False} | fields)
    return e.DebateOpened(
        topic=topic,
        crew=crew,
        rules=rules,
        opener=MINA,
        thread=thread,
        documents=documents,
        mode=mode or Mode(),
        **{key: fields[key] for key in fields.keys() - e.Rules.model_fields.keys()},
    )


def reply(text="What about rain?", **fields):
    return e.HumanReplied(message_id=f"m{next(_serial)}", author=MINA, text=text, **fields)


def typed(text, **fields):
    """A reply with no syntax in it, as the router stores one: a model must read it first."""
    return reply(text, **{"read": "first"} | fields)


def read(text, *constraints, intent="input", preferences=(), **fields):
    """A reply that a model has already read."""
    spans = [
        [(text.index(it), text.index(it) + len(it)) for it in quotes]
        for quotes in (constraints, preferences)
    ]
    reading = e.Reading(intent=intent, constraints=spans[0], preferences=spans[1])
    return reply(text, reading=reading, **fields)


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


def sensibly(call):
    return answer(call.text, json_schema(call.schema))


def text_of(request):
    return f"{request.system}\n\n{request.messages[-1].text}"


class Tally(list):
    """A meter that refuses nothing, and keeps what it was told."""

    def __init__(self):
        super().__init__()
        self.reserved = []

    async def reserve(self, tokens):
        self.reserved.append(tokens)

    def __call__(self, usage):
        self.append(usage)


class Line(NamedTuple):
    speaker: str
    note: str
    text: str


_JOBS = {
    "Give your bid as JSON": "bid",
    "Give your opening position": "open",
    "A human has addressed you": "answer",
    "going in circles. Re": "unstick",
    "Write the summary": "sum_up",
}


@dataclass(frozen=True)
class Call:
    """One request to a scripted model, and whose it is."""

    agent: Agent
    request: Request
    schema: type | None = None

    @property
    def text(self):
        return text_of(self.request)

    @property
    def job(self):
        return next((job for words, job in _JOBS.items() if words in self.text), "speak")

    @property
    def lines(self):
        transcript = self.text.partition("<transcript>")[2].partition("</transcript>")[0]
        found = re.findall(r"^(?:\[\d+\] )?(\S.*?)(?: \((.*?)\))?: (.*)", transcript, re.MULTILINE)
        return tuple(Line(*parts) for parts in found)

    def asks_for(self, schema):
        return bool(self.schema) and issubclass(self.schema, schema)


class ScriptedModel:
    """`scores` bids, `says` speaks, `writes` drafts the answer and `fills` gives the rest.

    Each is a function of the `Call`, and may be async. A speech is a string, or a list of chunks,
    errors to raise and events to wait for.
    """

    def __init__(self, name="test:model"):
        self.name = name
        self.profile = Profile(8_000)
        self.scores = lambda call: 10 if call.agent.facilitates else 60
        self.says = lambda call: fresh()
        self.writes = lambda call: written(call.text)
        self.fills = sensibly
        self.turn_calls = []
        """Bids and speeches."""
        self.other_calls = []
        self.running = 0
        self.paid = 0
        """How many calls the budget let through."""

    @property
    def calls(self):
        return len(self.turn_calls) + len(self.other_calls)

    def given(self, schema):
        return [call for call in self.other_calls if call.asks_for(schema)]

    @property
    def drafts(self):
        return [call for call in self.other_calls if not call.schema]

    def asked(self, job):
        return [call for call in self.turn_calls if call.job == job]

    def models(self, agent):
        return Models(playing := _Playing(self, agent), playing)

    async def answer(self, script, call, meter):
        await meter.reserve(100)
        self.paid += 1
        meter(Usage(model=self.name, input_tokens=90, output_tokens=10))
        self.running += 1
        try:
            said = script(call)
            said = await said if inspect.isawaitable(said) else said
        finally:
            self.running -= 1
        if isinstance(said, Exception):
            raise said
        return said


class _Playing:
    """The `LLM` port of a scripted model, for one agent."""

    def __init__(self, model, agent):
        self._model, self._agent = model, agent
        self.name = model.name

    @property
    def profile(self):
        return self._model.profile

    async def stream(self, request, meter):
        model = self._model
        call = Call(self._agent, request)
        is_answer = written(call.text)
        (model.other_calls if is_answer else model.turn_calls).append(call)
        script = await model.answer(model.writes if is_answer else model.says, call, meter)
        model.running += 1
        try:
            for part in [script] if isinstance(script, str) else script:
                if isinstance(part, Exception):
                    raise part
                if isinstance(part, asyncio.Event):
                    await part.wait()
                else:
                    yield part
        finally:
            model.running -= 1

    async def parse(self, request, schema, meter):
        model, call = self._model, Call(self._agent, request, schema)
        is_bid = "score" in schema.model_fields
        (model.turn_calls if is_bid else model.other_calls).append(call)
        fields = await model.answer(model.scores if is_bid else model.fills, call, meter)
        if is_bid:
            fields = fields.model_dump() if isinstance(fields, Bid) else {"score": fields}
        try:
            return parse_reply(json.dumps(fields), schema)
        except InvalidReply as error:
            raise ModelError(Fault(cause="invalid", model=self.name, detail=str(error))) from None


class RecordingPublisher:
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
        if getattr(outgoing.news, "questions", True):
            self.news.append(outgoing.news)
        return ()


class Stage:
    def __init__(self, store):
        self.store = store
        self.model = ScriptedModel()
        self.understudies = {}
        self.publisher = RecordingPublisher()
        self.options = {"pace_wpm": 0, "allowance": Allowance(), "backoff_s": (0, 0, 0)}
        self.options["lull_s"] = 0

    async def open(self, *events, **options):
        self.id = await self.store.create([opened(**options), *events])

    async def resume(self):
        with self.store.subscribe(self.id) as notification:
            self.event_log = await EventLog.claim(self.store, self.id, notification)
            options = RunOptions(search=search, rng=Random(1), **self.options)
            return await Runner(self.event_log, self.publisher, self.models, options).run()

    async def run(self, *events, **options):
        await self.open(*events, **options)
        return await self.resume()

    async def start(self, **options):
        await self.open(**options)
        return asyncio.create_task(self.resume())

    async def human(self, event):
        key = event.message_id if isinstance(event, e.HumanReplied) else str(next(_serial))
        await self.store.add(self.id, event, key=key)

    async def then(self, event):
        await self.human(event)
        return await self.resume()

    async def stored(self):
        return replay(self.id, await self.store.read(self.id))

    def models(self, agent):
        return self.understudies.get(agent.id, self.model).models(agent)


def speakers(debate):
    return [m.agent.id if isinstance(m, Speech) else "user" for m in debate.messages]


async def until(condition, within_s=30):
    """The limit only turns a hang into a failure."""
    async with asyncio.timeout(within_s):
        while not (found := condition()):  # noqa: ASYNC110
            await asyncio.sleep(0.005)
    return found
