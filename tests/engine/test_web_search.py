"""Searching the web before notes are written: the sources, the cap, the budget and failures."""

import asyncio
from dataclasses import replace

import pytest

from bcrew_engine.answer.web_search import SEARCHES_PER_DEBATE, documents_from
from bcrew_engine.budget import Allowance, SharedLimit
from bcrew_engine.citations import Checker, Doubts
from bcrew_engine.debate import events as e
from bcrew_engine.debate.state import Speech
from bcrew_engine.llm import CitedPage, Profile
from bcrew_engine.tasks import cancel
from bcrew_engine.types import EXCERPT, REPORT, Usage
from standins.debates import AGENTS, CREW, failure, read, text_of, until

CITED = CitedPage("https://bikes.example/", "Prices", "Bikes cost a lot.", "From 4,200 euros.")
LARGE_CREW = (*CREW, *(AGENTS["pm"].model_copy(update={"id": f"pm{n}"}) for n in range(6)))


class Web:
    """Makes `uses` searches if it may, waits for `open`, and then gives or raises `outcome`."""

    def __init__(self):
        self.uses, self.made = 2, 0
        self.outcome = [CITED]
        self.requests = []
        self.open = asyncio.Event()
        self.open.set()

    async def search(self, request, most, meter):
        await meter.reserve(20_000 * most)
        self.requests.append(request)
        self.made += (searches := min(most, self.uses))
        try:
            await self.open.wait()
        finally:
            if searches:
                meter(Usage(model="test:model", input_tokens=9, output_tokens=1, searches=searches))
        if isinstance(self.outcome, Exception):
            raise self.outcome
        return self.outcome


@pytest.fixture
def web(stage):
    web, models = Web(), stage.model.models
    stage.model.models = lambda agent: replace(models(agent), web=web)
    stage.options["web_search"] = True
    return web


def notices(stage):
    return [it.why for it in stage.publisher.of(e.SearchSkipped)]


async def say_more(stage, reply=None):
    await stage.human(reply or read("We also sell cakes."))
    return await stage.then(e.EndRequested())


async def test_cited_pages_reach_the_notes_and_are_stored_with_them(stage, web):
    await stage.run(max_turns=0)
    debate = await stage.stored()
    assert [(it.kind, it.name, it.url) for it in debate.documents] == [
        ("search", "Prices", CITED.url)
    ]
    notes = [it for it in stage.model.other_calls if "Write your notes." in it.text]
    assert [CITED.excerpt in it.text for it in notes] == [True] * len(CREW)
    assert debate.searches == debate.spent["test:model"].searches == web.made == 2 * len(CREW)
    assert notices(stage) == []


async def test_nothing_is_searched_unless_search_is_on(stage, web):
    del stage.options["web_search"]
    assert (await stage.run(max_turns=0)).answer
    assert web.requests == []


async def test_a_search_is_told_the_humans_words_and_no_speech(stage, web):
    stage.model.says = lambda call: "A spoken remark."
    await stage.run(read("We are in Lyon."), max_turns=2)
    await say_more(stage)
    last = text_of(web.requests[-1])
    assert "We are in Lyon." in last
    assert "A spoken remark." not in last


def test_a_pages_words_and_the_models_report_are_separate_sections():
    reported = CitedPage("https://vans.example/", "\x1b[2J", "Vans cost more.")
    bikes, vans = documents_from([CITED, reported, CITED, CitedPage("https://x.example/", "", "")])
    excerpt, report = bikes.sections
    assert (excerpt.label, report.label) == (EXCERPT, REPORT)
    assert bikes.text[excerpt.start : report.start].strip() == CITED.excerpt
    assert bikes.text[report.start :] == CITED.report
    assert (vans.name, [(it.start, it.label) for it in vans.sections]) == (vans.url, [(0, REPORT)])


def test_a_quotation_of_the_models_report_is_not_shown_as_the_pages():
    checker = Checker(documents_from([CITED]), Doubts())
    checked = checker.check('[Prices: "From 4,200 euros"] [Prices: "Bikes cost a lot"]')
    assert checked.text == "[Prices, excerpt] [Prices, model's report]"


async def test_the_cap_holds_when_many_agents_search_at_once(stage, web):
    debate = await stage.run(crew=LARGE_CREW, max_turns=0)
    assert web.made == SEARCHES_PER_DEBATE
    assert len(debate.notes) == len(LARGE_CREW)
    assert notices(stage) == ["cap"]


async def test_searches_that_one_agent_leaves_unused_go_to_another(stage, web):
    web.uses = 1
    debate = await stage.run(crew=LARGE_CREW, max_turns=0)
    assert debate.searches == len(web.requests) == len(LARGE_CREW)
    assert notices(stage) == []


async def test_the_cap_holds_when_notes_are_rewritten_and_a_reply_is_deleted(stage, web):
    await stage.run(max_turns=0)
    await say_more(stage, reply := read("Our margin is thin."))
    await stage.store.erase(stage.id, reply.message_id)
    await say_more(stage)
    debate = await say_more(stage)
    assert web.made == debate.searches == SEARCHES_PER_DEBATE
    assert [it.replies for it in debate.notes.values()] == [3] * len(CREW)
    assert notices(stage) == ["cap"]


async def test_the_searches_of_a_runner_that_was_taken_over_stay_counted(stage, web):
    stage.options["allowance"] = Allowance(10**7)
    web.open.clear()
    first = await stage.start(crew=LARGE_CREW, max_turns=0)
    await until(lambda: web.made == SEARCHES_PER_DEBATE)
    await stage.store.claim(stage.id)
    await cancel(first)
    web.open.set()
    assert (await stage.resume()).answer
    assert web.made == SEARCHES_PER_DEBATE


@pytest.mark.parametrize(
    "allowance",
    [
        lambda store: Allowance(30_000),
        lambda store: Allowance(shared_limits=[SharedLimit("daily", "all", 30_000)], tallies=store),
    ],
)
async def test_notes_are_written_within_a_budget_too_small_for_a_search(stage, web, allowance):
    stage.options["allowance"] = allowance(stage.store)
    debate = await stage.run(max_turns=0)
    assert (web.requests, debate.searches, notices(stage)) == ([], 0, ["budget"])
    assert len(debate.notes) == len(CREW)


async def test_searches_in_flight_leave_half_of_the_budget_free(stage, web):
    stage.options["allowance"] = Allowance(120_000)
    web.open.clear()
    running = await stage.start(max_turns=2)
    await until(lambda: web.requests and len(stage.publisher.of(Speech)) == 2)
    assert web.made == 2
    await cancel(running)


async def test_the_pause_after_the_last_turn_waits_for_searches(stage, web):
    web.open.clear()
    running = await stage.start(max_turns=2)
    await until(lambda: web.requests and len(stage.publisher.of(Speech)) == 2)
    await asyncio.wait([running], timeout=0.2)  # Time to pause, if it were not going to wait.
    web.open.set()
    assert (await running).reason == "turn_limit"
    assert (await stage.then(e.EndRequested())).answer
    assert len(web.requests) == len(CREW)


async def test_a_humans_pause_does_not_wait_for_searches(stage, web):
    web.open.clear()
    running = await stage.start(max_turns=2)
    await until(lambda: web.requests and len(stage.publisher.of(Speech)) == 2)
    await stage.human(e.PauseRequested())
    assert (await running).reason == "user"


@pytest.mark.parametrize(
    ("cause", "uses", "counted"), [("no_search", 0, 0), ("busy", 1, 4), ("unreachable", 0, 8)]
)
async def test_a_failed_search_is_said_once_and_loses_no_notes(stage, web, cause, uses, counted):
    web.outcome, web.uses = failure(cause), uses
    debate = await stage.run(max_turns=0)
    assert (len(debate.notes), debate.searches) == (len(CREW), counted)
    assert len(web.requests) <= len(CREW)
    assert (await say_more(stage)).answer
    assert notices(stage) == ["failed"]
    assert stage.publisher.of(e.AnswerStepFailed) == []


async def test_a_search_that_was_turned_away_as_busy_is_tried_again(stage, web):
    web.outcome, web.uses = failure("busy"), 0
    await stage.run(max_turns=0)
    assert len(web.requests) == 4 * len(CREW)


@pytest.mark.parametrize("compact", [False, True])
async def test_a_model_with_no_search_says_so_once(stage, compact):
    stage.options["web_search"] = True
    stage.model.profile = Profile(8_000, compact=compact)
    await stage.run(max_turns=2)
    assert (await say_more(stage)).answer
    assert notices(stage) == ["unable"]
