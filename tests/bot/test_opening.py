"""How a debate gets its mode and crew, with a real client and a stand-in model server."""

import asyncio
import json

import pytest

from bcrew.i18n import error_text
from bcrew.memory import Asker
from bcrew.opening import DebateRequest, first_events
from bcrew.settings import Sources, read_settings
from bcrew.wiring import open_services
from bcrew_agents import mode_selection
from bcrew_engine.errors import BadInput
from bcrew_engine.types import Person
from standins.bcrew import KEY, model_env
from standins.cli import bcrew
from standins.models import ModelServer, Refusal, Reply

DEFAULT_CREW = ["facilitator", "devil", "tech", "pm"]


@pytest.fixture
async def models():
    async with ModelServer(lambda _: '{"Mode": " Ideas"}', key=KEY) as server:
        yield server


@pytest.fixture
def start(models, home):
    async def start(text, **env):
        settings = read_settings(Sources({}, model_env(models) | {"BCREW_HOME": str(home)} | env))
        request = DebateRequest.parse(text)
        asked = request.open(Person(id="", name="Mina"), settings)
        async with open_services(settings) as services:
            opened, spent = await first_events(request, asked, services, Asker(asked.opener))
        calls = [call for event in spent for call in event.calls]
        return opened.mode.id, [agent.id for agent in opened.crew], calls

    return start


@pytest.fixture
def save(home):
    (home / "modes").mkdir(parents=True)
    return lambda name, text: (home / "modes" / f"{name}.md").write_text(text)


@pytest.mark.parametrize(
    ("text", "read"),
    [
        ("Names? --mode ideas", DebateRequest("Names?", mode="ideas")),
        ("Names? —mode Ideas –turns 0", DebateRequest("Names?", turns=0, mode="Ideas")),
        ("—-mode=“lean canvas” Names?", DebateRequest(" Names?", mode="lean canvas")),
        (
            "Go? --agents Tech Lead, pm --mode review",
            DebateRequest("Go?", "Tech Lead, pm", None, "review"),
        ),
        ("Go? --agents pm —mode review", DebateRequest("Go?", "pm", None, "review")),
        ("Is --model x or `--mode y` safe?", DebateRequest("Is --model x or `--mode y` safe?")),
    ],
)
def test_the_mode_in_a_chat_is_read_as_people_type_it(text, read):
    assert DebateRequest.parse(text) == read


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("Names? --mode idea", 'Did you mean "ideas"?'),
        ("Names? --mode", "choose from auto, decide, ideas, premortem, review."),
        ("Names? --modes ideas", "takes --agents, --turns and --mode."),
    ],
)
async def test_a_wrong_mode_is_refused_with_the_right_ones(start, text, said):
    with pytest.raises(BadInput) as raised:
        await start(text)
    assert said in error_text(raised.value)


async def test_the_cheap_model_picks_among_all_readable_modes_and_its_tokens_count(
    start, models, save
):
    save("brief", "## When to use\nThey are in a hurry.")
    save("blank", "")
    mode, crew, [call] = await start("Names for a bakery?", BCREW_BID_MODEL="openai:cheap")
    assert (mode, crew, call.model) == ("ideas", [*DEFAULT_CREW, "wildcard"], "openai:cheap")
    [request] = models.requests
    ids = ["decide", "ideas", "premortem", "review", "brief"]
    assert request.schema["properties"] == {"mode": {"type": "string", "enum": ids}}
    assert all(it in request.text for it in ("brief: They are in a hurry.", "Names for a bakery?"))


@pytest.mark.parametrize(
    ("reply", "requests"),
    [(Refusal(503), 1), (Refusal(429), 1), (Refusal(401), 1), ('{"mode": "dance"}', 1), ("Hm.", 2)],
)
async def test_a_failed_pick_gives_decide_without_backoff(start, models, reply, requests):
    models.script = lambda _: reply
    assert (await start("Names?"))[:2] == ("decide", DEFAULT_CREW)
    assert len(models.requests) == requests


async def test_a_pick_that_never_ends_gives_decide(start, models, monkeypatch):
    monkeypatch.setattr(mode_selection, "_WAIT_S", 0.05)
    models.script = lambda _: Reply("{", hold=asyncio.Event())
    assert (await start("Names?"))[0] == "decide"


@pytest.mark.parametrize(
    ("options", "env", "mode"),
    [
        ("--mode review", {}, "review"),
        ("--mode AUTO", {"BCREW_COMPACT": "true"}, "decide"),
        ("", {"BCREW_DEBATE_TOKENS": "10"}, "decide"),
    ],
)
async def test_no_call_is_made_for_a_named_mode_a_compact_model_or_a_spent_budget(
    start, models, options, env, mode
):
    assert await start(f"Names? {options}", **env) == (mode, DEFAULT_CREW, [])
    assert models.requests == []


@pytest.mark.parametrize("mode", ["ideas", "auto"])
@pytest.mark.parametrize(
    ("agents", "crew"),
    [
        ("", [*DEFAULT_CREW, "wildcard"]),
        ("--agents devil,tech,pm", DEFAULT_CREW),
        ("--agents auto", ["facilitator", "pm", "devil"]),
    ],
)
async def test_a_modes_agent_joins_only_the_default_crew(start, models, mode, agents, crew):
    models.script = lambda _: '{"mode": "ideas", "first": "pm", "second": "devil"}'
    *opened, calls = await start(f"Names? {agents} --mode {mode}")
    assert (opened, len(calls)) == (["ideas", crew], len(models.requests))


async def test_an_unknown_agent_in_joins_stops_only_a_debate_that_asked_for_it(start, save):
    save("ideas", "joins: wildcrad\n\nBe bold.")
    with pytest.raises(BadInput) as raised:
        await start("Names? --mode ideas")
    assert all(it in error_text(raised.value) for it in ("modes/ideas.md", 'mean "wildcard"'))
    assert (await start("Names?"))[:2] == ("ideas", DEFAULT_CREW)
    assert (await start("Names? --mode ideas --agents pm"))[0] == "ideas"


def test_the_list_has_the_users_modes_and_names_a_broken_file(save):
    save("brief", "Be [bold]brief[/bold].")
    save("blank", "")
    table, listed = bcrew("modes", "list"), bcrew("modes", "list", "--json")
    assert (table.code, table.out.splitlines()[-1]) == (0, "brief\tBe [bold]brief[/bold].")
    assert "modes/blank.md is empty" in table.err
    assert [it["id"] for it in json.loads(listed.out) if not it["builtIn"]] == ["brief"]
