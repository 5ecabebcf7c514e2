import asyncio
import os
from itertools import count

import pytest

from bcrew.commands.router import Delete, HumanMessage, Router, exported
from bcrew.commands.slow import SlowCommands
from bcrew.commands.syntax import Command, parse_command
from bcrew.opening import DebateRequest
from bcrew.presenter import Presenter
from bcrew.settings import Sources, read_settings
from bcrew.wiring import Services
from bcrew_engine.calls import Caller
from bcrew_engine.debate import events as e
from bcrew_engine.debate.events import EndRequested
from bcrew_engine.errors import BadInput
from bcrew_engine.types import Document, Person, Thread
from standins.debates import CREW, MINA, Stage, failure
from standins.stores import fake_redis_store


@pytest.mark.parametrize(
    ("text", "read"),
    [
        ("  !BCREW   End \n", Command("end")),
        ("`!bcrew continue`", Command("continue")),
        ("!bcrew end.", Command("end")),
        ("!bcrew ask tech is `x` safe?\nOr `y`", Command("ask", "tech is `x` safe?\nOr `y`")),
        ("!bcrew", Command("help")),
        ("!bcrew dance", Command("unknown", "dance")),
        ("!bcrew ask", Command("help", "all")),
        ("！bcrew export", Command("export")),
        ("@bcrew !bcrew export", Command("export")),
        ("＠bcrew export", Command("export")),
        ("@bcrew vote 2", Command("vote", "2")),
        ("@bcrew keep tech", Command("keep", "tech")),
        ("@bcrew keep going", None),
        ("@bcrew add up the costs", None),
        ("@bcrew weigh in on this", None),
        ("@bcrew decide between leasing and buying", None),
        ("@bcrew decide A van --owner Jo", Command("decide", "A van --owner Jo")),
        ("@bcrew plan our launch", None),
        ("@bcrew dance", None),
        ("type !bcrew end to stop", None),
        ("!bcrewend", None),
    ],
)
def test_what_is_a_command(text, read):
    assert parse_command(text.strip(), crew=CREW) == read


@pytest.mark.parametrize(
    ("text", "read"),
    [
        ('What\'s "it" worth?', DebateRequest('What\'s "it" worth?')),
        ("Bikes? --agents devil,tech --turns 4", DebateRequest("Bikes?", "devil,tech", 4)),
        ("Bikes — or vans? —agents devil, tech", DebateRequest("Bikes — or vans?", "devil, tech")),
        ("--turns=4 Bikes?", DebateRequest(" Bikes?", None, 4)),
        ("Bikes? --AGENTS “Tech Lead, pm”", DebateRequest("Bikes?", "Tech Lead, pm")),
        (
            "Go? --agents Devil's Advocate, Tech Lead —turns 1",
            DebateRequest("Go?", "Devil's Advocate, Tech Lead", 1),
        ),
        (
            "Should we --agents devil,pm ship it now",
            DebateRequest("Should we ship it now", "devil,pm"),
        ),
        ("Is --force safe?", DebateRequest("Is --force safe?")),
    ],
)
def test_options_in_a_chat_are_read_as_people_type_them(text, read):
    assert DebateRequest.parse(text) == read


@pytest.mark.parametrize("text", ["Bikes? --turns many", "Bikes? --turns"])
def test_turns_must_be_a_number(text):
    with pytest.raises(BadInput, match="bad_turns"):
        DebateRequest.parse(text)


class Talk:
    def __init__(self, stage):
        self.stage = stage
        self.debate = stage.stored
        settings = read_settings(Sources({}, os.environ))
        self._router = Router(Services(settings, stage.store, stage.models), Presenter("chat"))
        self._ids = map(str, count())

    async def answer(self, text, message_id=None, author=MINA, **options):
        said = HumanMessage(message_id or next(self._ids), author, text, **options)
        event = await self._router.handle(await self.debate(), said)
        if isinstance(event, e.CommandReceived):
            text = await SlowCommands(self._router.services, Presenter("chat")).carry_out(
                await self.debate(), event, Caller(self.stage.models)
            )
            return e.CommandAnswered(message_id=said.id, text=text)
        return event

    async def say(self, *said, **options):
        answer = await self.answer(*said, **options)
        return answer.text or None if isinstance(answer, e.CommandAnswered) else None


@pytest.fixture
async def talk():
    async with fake_redis_store() as store:
        stage = Stage(store)
        thread = Thread(platform="slack", workspace="T", channel="C", id="1")
        await stage.open(crew=CREW[:3], thread=thread)
        yield Talk(stage)


@pytest.mark.parametrize("text", ["!bcrew ask tech how long?", "!bcrew ask Tech Lead: how long?"])
async def test_ask_names_an_agent_and_keeps_the_question(talk, text):
    assert await talk.say(text) is None
    [asked] = (await talk.debate()).messages
    assert (asked.addressee, asked.text, asked.manner) == ("tech", "how long?", "ask")


async def test_a_reply_to_a_colleague_addresses_no_agent(talk):
    await talk.say("@Joon ask @tech later", to_person=True)
    [said] = (await talk.debate()).messages
    assert (said.manner, said.addressee) == ("aside", None)


@pytest.mark.parametrize(
    ("text", "stored"),
    [
        ("Tech Lead what now?", ("reply", None, "first")),
        ("@tech what now?", ("reply", "tech", "later")),
        ("// lunch?", ("aside", None, "later")),
    ],
)
async def test_only_a_message_without_syntax_waits_for_a_model_to_read_it(talk, text, stored):
    await talk.say(text)
    [said] = (await talk.debate()).messages
    assert (said.manner, said.addressee, said.read) == stored


async def test_the_crew_can_be_changed(talk):
    await talk.say("!bcrew add pm")
    await talk.say("!bcrew remove Devil's Advocate")
    assert [agent.id for agent in (await talk.debate()).crew] == ["facilitator", "tech", "pm"]


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("!bcrew ask devl why?", 'Did you mean "devil"?'),
        ("!bcrew ask pm why?", "choose from facilitator, devil, tech"),
        ("!bcrew ask tech", "Add the question"),
        ("!bcrew add 변호사", "describe it in a few words"),
        ("!bcrew add tech", "already"),
        ("!bcrew add [x](y)", r"\[x\](y)"),
        ("!bcrew remove facilitator", "cannot be removed"),
        ("!bcrew weigh cost=50", "no decision matrix to weigh"),
        ("!bcrew status", "0 taken, 10 left"),
        pytest.param("x" * 40_001, "the limit is 40,000", id="too long"),
    ],
)
async def test_an_answer_is_given_once_and_disturbs_nothing(talk, text, answer):
    assert answer in await talk.say(text, "same")
    assert await talk.say(text, "same") is None
    debate = await talk.debate()
    assert (debate.steers, debate.messages, len(debate.crew)) == (0, (), 3)


def test_a_mistyped_option_is_not_taken_for_the_topic():
    with pytest.raises(BadInput, match="unknown_option"):
        DebateRequest.parse("Bikes? --turn 4")


async def test_two_people_with_one_name_are_told_apart(talk):
    namesake = Person(id="U2", name="Mina")
    for author in (MINA, namesake, MINA, namesake):
        await talk.say("Hello.", author=author)
    names = [said.author.name for said in (await talk.debate()).messages]
    assert names == ["Mina", "Mina (2)", "Mina", "Mina (2)"]


async def test_a_described_agent_joins_this_debate_once(talk, home):
    talk.stage.model.fills = lambda form: {"name": "Stingy CFO", "role": "Guards the money."}
    await talk.say("!bcrew add a stingy CFO", "same")
    await talk.say("!bcrew add a stingy CFO", "same")
    debate = await talk.debate()
    assert [agent.name for agent in debate.crew[3:]] == ["Stingy CFO"]
    assert not (home / "agents").exists()


async def test_an_agent_that_cannot_be_drafted_is_explained(talk):
    talk.stage.model.fills = lambda form: failure("no_credit")
    assert "out of credit" in await talk.say("!bcrew add a stingy CFO")
    assert len((await talk.debate()).crew) == 3


async def test_weigh_ranks_again_with_no_call(talk):
    await talk.stage.resume()
    await talk.stage.then(EndRequested())
    calls = talk.stage.model.calls
    await talk.say("!bcrew weigh reach=80")
    assert "Recommendation: Buy a van" in (await exported(await talk.debate())).text
    await talk.stage.resume()
    assert talk.stage.model.calls == calls


async def test_only_the_opener_may_delete(talk):
    assert "Only Mina" in await talk.say("!bcrew delete", author=Person(id="U2", name="Mina"))
    assert await talk.answer("!bcrew delete") == Delete()


async def test_agents_added_or_removed_together_keep_the_crew_within_its_limits(talk, home):
    (home / "agents").mkdir(parents=True)
    for n in range(25):
        (home / "agents" / f"helper{n}.md").write_text(f"# Helper{n}\n\n## Role\nHelps.\n")
    await asyncio.gather(*(talk.say(f"!bcrew add helper{n}") for n in range(25)))
    crew = (await talk.debate()).crew
    assert len(crew) == 12
    await asyncio.gather(*(talk.say(f"!bcrew remove {it.id}") for it in crew))
    assert len((await talk.debate()).crew) == 2


async def test_a_file_that_comes_with_a_command_is_kept(talk):
    files = (Document(name="lease.md", text="Rent."),)
    for _ in range(2):
        await talk.say("!bcrew pause", "same", documents=files)
    debate = await talk.debate()
    assert (debate.documents, debate.phase, debate.steers) == (files, "paused", 1)
