from functools import partial
from itertools import count

import pytest

from bcrew.commands import Command, Say, parse
from bcrew.opening import Request
from bcrew.presenter import Presenter
from bcrew.router import Router
from bcrew_agents.roster import Roster
from bcrew_engine.debate.journal import load
from bcrew_engine.errors import BadInput
from standins.debates import CREW, MINA, opened
from standins.stores import fake_redis_store


@pytest.mark.parametrize(
    ("text", "read"),
    [
        ("  !BCREW   End \n", Command("end")),
        ("`!bcrew continue`", Command("continue")),
        ("!bcrew end.", Command("end")),
        ("!bcrew ask tech is `x` safe?\nOr `y`", Command("ask", "tech is `x` safe?\nOr `y`")),
        ("!bcrew", Command("help")),
        ("!bcrew dance", Command("help")),
        ("!bcrew ask", Command("help")),
        ("type !bcrew end to stop", Say("type !bcrew end to stop")),
        ("!bcrewend", Say("!bcrewend")),
        ("// lunch?", Say("// lunch?", aside=True)),
    ],
)
def test_what_is_a_command(text, read):
    assert parse(text) == read


@pytest.mark.parametrize(
    ("text", "read"),
    [
        ('What\'s "it" worth?', Request('What\'s "it" worth?')),
        ("Bikes? --agents devil,tech --turns 4", Request("Bikes?", "devil,tech", 4)),
        ("Bikes — or vans? —agents devil, tech", Request("Bikes — or vans?", "devil, tech")),
        ("--turns=4 Bikes?", Request(" Bikes?", None, 4)),
        ("Bikes? --AGENTS “Tech Lead, pm”", Request("Bikes?", "Tech Lead, pm")),
        ("Is --force safe?", Request("Is --force safe?")),
    ],
)
def test_options_in_a_chat_are_read_as_people_type_them(text, read):
    assert Request.parse(text) == read


@pytest.mark.parametrize("text", ["Bikes? --turns many", "Bikes? --turns"])
def test_turns_must_be_a_number(text):
    with pytest.raises(BadInput, match="bad_turns"):
        Request.parse(text)


class Talk:
    def __init__(self, store, debate_id, folder):
        self.debate = partial(load, store, debate_id)
        self._hear = partial(
            Router(store, partial(Roster.load, folder), Presenter("chat")).hear, debate_id
        )
        self._ids = map(str, count())

    async def say(self, text, message_id=None, **options):
        return await self._hear(message_id or next(self._ids), MINA, text, **options)


@pytest.fixture
async def talk(tmp_path):
    async with fake_redis_store() as store:
        yield Talk(store, await store.create([opened(crew=CREW[:3])]), tmp_path)


@pytest.mark.parametrize("text", ["!bcrew ask tech how long?", "!bcrew ask Tech Lead: how long?"])
async def test_ask_names_an_agent_and_keeps_the_question(talk, text):
    assert await talk.say(text) is None
    [asked] = (await talk.debate()).messages
    assert (asked.addressee, asked.text, asked.manner) == ("tech", "how long?", "ask")


async def test_a_reply_to_a_colleague_addresses_no_agent(talk):
    await talk.say("@Joon ask @tech later", to_person=True)
    [said] = (await talk.debate()).messages
    assert (said.manner, said.addressee) == ("aside", None)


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
        ("!bcrew add tech", "already"),
        ("!bcrew add [x](y)", r"\[x\](y)"),
        ("!bcrew remove facilitator", "cannot be removed"),
        ("!bcrew status", "0 taken, 10 left"),
        pytest.param("x" * 40_001, "the limit is 40,000", id="too long"),
    ],
)
async def test_an_answer_is_given_once_and_disturbs_nothing(talk, text, answer):
    assert answer in await talk.say(text, "same")
    assert await talk.say(text, "same") is None
    debate = await talk.debate()
    assert (debate.steers, debate.messages, len(debate.crew)) == (0, (), 3)
