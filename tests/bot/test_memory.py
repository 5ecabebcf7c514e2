"""Listing, recalling and briefing, the profile, kept agents and usage, on both stores."""

import asyncio
import re

import pytest
from markdown_it import MarkdownIt

from bcrew.i18n import in_language
from bcrew.memory import indexing, kept_agents
from bcrew.memory import team as team_module
from bcrew_agents.generator import AgentReply, agent_from
from bcrew_engine.budget import Allowance, Budget
from bcrew_engine.calls import Caller
from bcrew_engine.errors import BadInput, Unavailable
from bcrew_engine.llm import Profile
from bcrew_engine.tasks import cancel
from bcrew_engine.types import Usage
from standins.debates import AGENTS, failure, until
from standins.memory import credulously

CAP = {"choice": "Cap it at $40", "owner": "Jo", "turned_out": "Churn fell."}


def drafted(name, role="Knows flour."):
    return agent_from("a baker", AgentReply(name=name, role=role))


def links_in(markdown):
    return re.findall(r'href="(.*?)"', MarkdownIt().render(markdown))


def replying(**fields):
    return lambda call: credulously(call) | fields


async def test_a_list_is_newest_first_with_what_each_came_to(team):
    await team.held("Pricing?", **CAP)
    await team.held("Vans?", answer="## Answer\n\n**Rent one.** It is cheap.")
    await team.held("Lunch?")
    lines = (await team.command("list")).splitlines()[2:]
    assert [line.partition("): ")[2] for line in lines] == [
        "No answer yet",
        "Advised, with no decision recorded: Rent one.",
        "Decided: Cap it at $40 · Owner: Jo · How it turned out: Churn fell.",
    ]
    assert len(set(links_in("\n".join(lines)))) == 3
    assert team.model.calls == 0


async def test_a_search_finds_other_forms_of_a_word_in_english_and_korean(team):
    await team.held("How should we price it?")
    await team.held("요금제를 바꿀까요?", choice="상한제")
    assert re.findall(r"\[(.*)]", await team.command("search pricing")) == [
        "How should we price it?"
    ]
    with in_language("요금제", None):
        assert "결정: 상한제" in await team.command("search 요금제는")
    assert "No past debate matches" in await team.command("search vans")
    for nothing in ("search", "search ?!"):
        with pytest.raises(BadInput, match=r"memory\.no_words"):
            await team.command(nothing)


async def test_peoples_and_models_text_makes_no_link(team):
    trap = "x](https://evil.example) [y](https://evil.example) <https://evil.example>"
    await team.held(f"Pricing {trap}", choice=trap, owner=trap, turned_out=trap)
    team.model.fills = replying(
        answer=f"{trap} See https://made-up.example/1 or www.made-up.example."
    )
    for text in (await team.command("list"), recalled := await team.recall()):
        assert [link.split("/")[2] for link in links_in(text)] == ["chat.example"]
    assert "made-up" not in recalled
    assert links_in(await team.command(f"profile {trap}", who=trap)) == []


async def test_a_question_in_other_words_is_answered_with_the_links_of_its_sources(team):
    await team.held("Pricing of vans")
    await team.held("Pricing of seats", **CAP)
    await team.held("Lunch?")
    team.model.fills = replying(sources=["1", 1, 7, "nonsense"])
    text = await team.recall("What did we settle on for fees?")
    assert text.startswith("You chose a cap.\n\n- [Pricing of seats](https://chat.example/public/")
    assert len(links_in(text)) == 1
    assert all(it in team.prompts[-1] for it in (*CAP.values(), "No decision is on record"))
    assert "Lunch" not in team.prompts[-1]


async def test_a_question_with_no_subject_is_about_the_newest_debates(team):
    await team.held("Lunch?", choice="Soup")
    team.model.fills = replying(search_words=[])
    assert "Decided: Soup" in await team.recall("What did we decide last week?")


async def test_an_answer_with_no_source_is_not_shown(team):
    asking = await team.held("Pricing?")
    assert (await team.recall(but=asking)).startswith("I found no past debate about that.")
    assert team.model.calls == 1
    team.model.fills = replying(sources=[5])
    assert (await team.recall()).startswith("I found no past debate about that.")


@pytest.mark.parametrize("trouble", ["fault", "budget", "small model"])
async def test_without_a_model_a_question_gets_the_matches(team, trouble):
    await team.held("Pricing?", **CAP)
    if trouble == "fault":
        team.model.fills = lambda call: failure("bad_key")
    elif trouble == "budget":
        team.caller = Caller(team.model.models, Budget(Allowance(1)))
    else:
        team.model.profile = Profile(2_000, compact=True)
    text = await team.recall("What did we decide about pricing?")
    assert text.startswith("I could not write an answer")
    assert "Decided: Cap it at $40" in text


async def test_long_debates_fit_a_small_context_and_keep_their_results(team):
    for n in range(8):
        await team.held(
            f"Pricing {'아주 ' * 90}", answer="길다 " * 300, **CAP | {"owner": f"Jo{n}"}
        )
    team.model.profile = Profile(2_000)
    await team.recall("pricing " * 2_000)
    await team.briefed("pricing " * 500)
    assert [call.request.input_tokens <= 2_000 for call in team.model.other_calls] == [True] * 3
    assert [prompt.count("Churn fell.") for prompt in team.prompts] == [0, 8, 8]


async def test_a_new_debate_is_given_only_what_the_model_finds_relevant(team):
    capped = await team.held("Pricing of seats", **CAP)
    await team.held("Pricing of vans", answer="Rent one.")
    await team.held("Pricing, never finished")
    team.model.fills = replying(relevant=[2])
    [past] = (await team.briefed()).past
    assert (past.id, past.result, past.turned_out) == (capped, "Cap it at $40", "Churn fell.")
    assert past.decided
    assert past.link.startswith("https://chat.example/public/")
    assert "never finished" not in team.prompts[0]
    team.model.fills = replying(relevant=[1])
    assert [(it.result, it.decided) for it in (await team.briefed()).past] == [("Rent one.", False)]


async def test_a_briefing_has_at_most_three_and_costs_nothing_with_no_match(team):
    for _ in range(5):
        await team.held("Pricing?", **CAP)
    assert ((await team.briefed("Lunch?")).past, team.model.calls) == ((), 0)
    assert len((await team.briefed()).past) == 3


async def test_a_small_model_is_told_only_of_a_decision_on_the_same_subject(team):
    team.model.profile = Profile(2_000, compact=True)
    await team.held("Vans?", choice="Rent", answer="Mind the pricing.")
    assert (await team.briefed()).past == ()
    await team.held("Pricing?", **CAP)
    assert [it.result for it in (await team.briefed()).past] == ["Cap it at $40"]
    assert team.model.calls == 0


@pytest.mark.parametrize("trouble", ["fault", "budget", "silence", "store"])
async def test_a_failed_briefing_keeps_the_profile_and_stops_nothing(team, trouble, monkeypatch):
    async def down(*_, **__):
        raise Unavailable("store.down")

    await team.held("Pricing?", **CAP)
    await team.command("profile Four bakers.")
    if trouble == "fault":
        team.model.fills = lambda call: failure("busy")
    elif trouble == "budget":
        team.caller = Caller(team.model.models, Budget(Allowance(1)))
    elif trouble == "silence":
        monkeypatch.setattr(team_module, "_BRIEFING_S", 0.5)
        team.model.fills = lambda call: asyncio.Future()
    else:
        monkeypatch.setattr(type(team.store.index), "matches", down)
    told = await team.briefed()
    assert (told.profile, told.past) == ("Four bakers.", ())


async def test_a_change_of_the_profile_is_named_and_can_be_undone(team):
    async def profile():
        return (await team.briefed()).profile

    with pytest.raises(BadInput, match=r"memory\.nothing_to_undo"):
        await team.command("profile undo")
    await team.command("profile Four bakers.\nOne shop.")
    for _ in range(2):  # The same text again must not become the earlier text.
        assert "Jo" in await team.command("profile We sell cats.", "private-dm", who="Jo")
    assert "Jo last changed the profile" in await team.command("profile")
    assert "> Four bakers.\n> One shop." in await team.command("profile UNDO")
    assert "Jo cleared" in await team.command("profile clear", who="Jo")
    assert await profile() == ""
    await team.command("profile undo")
    with pytest.raises(BadInput, match=r"memory\.long_profile"):
        await team.command(f"profile {'x' * 4_001}")
    assert await profile() == "Four bakers.\nOne shop."


async def test_usage_adds_up_the_month_by_model(team):
    await team.held("Pricing?")
    calls = [Usage(model=it, input_tokens=1_000, output_tokens=200) for it in ("local:a", "x:b")]
    await team.store.index.spend("slack:T1", calls)
    total, _, *models = (await team.command("usage")).splitlines()
    assert total.endswith("Debates: 1. Tokens: 2,400. Cost: the price is unknown.")
    assert models[0] == "- local:a: Tokens: 1,200. Cost: $0.00."


async def test_a_kept_agent_can_be_called_until_it_is_forgotten(team):
    baker, asker = drafted("Baker"), team.asker()
    assert "Mina kept" in await team.memory.keep(asker, baker)
    for known in (baker, AGENTS["devil"]):
        assert "can be called already" in await team.memory.keep(asker, known)
    assert (await team.memory.agents(team.asker("private"))).crew(["baker"])[1] == baker
    assert "(baker, kept): Knows flour." in await team.command("agents")
    for wrong in ("agents forget devil", "agents forget", "agents baker"):
        with pytest.raises(BadInput):
            await team.command(wrong)
    assert "Jo removed" in await team.command("agents forget Baker", who="Jo")
    assert "Baker" not in await team.command("agents")


async def test_a_kept_agent_replaces_no_other_and_there_is_a_limit(team, monkeypatch):
    monkeypatch.setattr(kept_agents, "MAX_KEPT", 1)
    assert "--agents devil-2" in await team.memory.keep(team.asker(), drafted("Devil"))
    assert (await team.memory.agents(team.asker())).get("devil") == AGENTS["devil"]
    with pytest.raises(BadInput, match=r"memory\.too_many_kept"):
        await team.memory.keep(team.asker(), drafted("Miller", "Knows wheat."))


async def test_an_agent_kept_in_a_terminal_becomes_a_file(team, home):
    await team.memory.keep(team.asker(None), baker := drafted("Baker"))
    assert (home / "agents/baker.md").read_text() == baker.text
    assert (await team.memory.agents(team.asker(None))).get("baker") == baker


async def test_replicas_index_the_backlog_between_them_and_outlast_an_outage(team, monkeypatch):
    await team.held("Pricing?")
    for _ in range(45):
        await team.held("Lunch?")
    assert "still being indexed" in await team.command("search pricing")
    index = type(team.store.index)
    backlog, seen = index.backlog, []

    async def flaky(self):
        if not seen:
            seen.append("down")
            raise Unavailable("chat.store_down")
        seen.append(await backlog(self))
        return seen[-1]

    monkeypatch.setattr(index, "backlog", flaky)
    monkeypatch.setattr(indexing, "_INTERVAL_S", 0.01)
    replicas = [asyncio.create_task(team.memory.keep_indexing()) for _ in range(2)]
    await until(lambda: 0 in seen)
    assert not any(replica.done() for replica in replicas)
    await cancel(*replicas)
    found = await team.command("search pricing")
    assert (found.count("Pricing?"), "still being indexed" in found) == (1, False)
