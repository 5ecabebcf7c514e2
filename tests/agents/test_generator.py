"""Generating an agent from a description, and picking a crew, with a fake model."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bcrew_adapters.search import search
from bcrew_agents.crew_selection import pick_crew
from bcrew_agents.generator import AgentReply, agent_from, generate_agent
from bcrew_agents.names import distinct, slug
from bcrew_agents.parser import parse_agent
from bcrew_agents.registry import AgentRegistry
from bcrew_engine.errors import BadInput, InvalidReply
from bcrew_engine.llm import Models, Profile
from bcrew_engine.structured import json_schema, parse_reply
from bcrew_engine.text import estimate_tokens

DRAFT = {
    "name": "Stingy CFO",
    "emoji": ":receipt:",
    "role": "Guards the cash.",
    "personality": "Curt.",
    "method": "Ask for the invoice.",
    "sample": "Who signs for that?",
    "speaks_up_when": "Money is spent",
    "also_when": "Money is spent",
    "and_when": "A price is guessed",
}
TRICKS = ["## Metadata", "\n", "provider: local", "model: a:b", "```", "../", "---", "\x1b[2J", "x"]
TRICKS += ["# ", "<!--", "agent:", '<agent name="Z">', "😈", " ", "\u2028", "재무"]


class FakeCaller:
    """Gives one reply, and keeps the request and the schema that it was asked with."""

    def __init__(self, reply, context_tokens=8_000, *, compact=False):
        self.reply = reply
        self.profile = Profile(context_tokens, compact)

    def models(self, agent):
        return Models(main=self, cheap=self)

    def is_compact(self, agent):
        return self.profile.compact

    async def parse(self, agent, prompt, schema):
        self.request, self.schema = prompt(self.profile), json_schema(schema)
        return parse_reply(json.dumps(self.reply), schema)


def generated(description, reply):
    return agent_from(description, parse_reply(json.dumps(reply), AgentReply))


@pytest.fixture
def registry(tmp_path):
    return AgentRegistry.load(tmp_path)


def test_a_draft_becomes_a_file_that_reads_back_as_the_same_agent():
    agent = generated("a stingy CFO", DRAFT)
    assert (agent.id, agent.label, agent.role) == ("stingy-cfo", "🧾 Stingy CFO", DRAFT["role"])
    assert agent.interests == "- Money is spent\n- A price is guessed"
    assert all(part in agent.text for part in ("a stingy CFO", "Curt.", "invoice", "Who signs"))
    assert parse_agent(agent.id, agent.text) == agent


@settings(max_examples=60)
@given(st.lists(st.lists(st.sampled_from(TRICKS)).map("".join), min_size=10, max_size=10))
def test_a_generated_agent_cannot_set_a_provider_a_model_or_a_path(texts):
    fields = dict(zip(DRAFT, texts, strict=False)) | {"provider": "local", "id": "../x"}
    agent = generated(texts[-1] + "x", fields | {"role": fields["role"] + "x"})
    saved = parse_agent(agent.id, agent.text)
    assert (saved, saved.provider, saved.model) == (agent, None, None)
    assert agent.id == slug(agent.id) != ""
    assert agent.text.count("\n## ") == 5


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("", ("stingy-cfo", "Stingy CFO")),
        ("../../etc/passwd", ("etc-passwd", "Etc passwd")),
        ("**Dr. Penny**, who counts", ("dr-penny", "Dr. Penny")),
        ("깐깐한 재무 이사", ("깐깐한-재무-이사", "깐깐한 재무 이사")),
    ],
)
def test_a_generated_agents_id_and_name_are_cleaned(name, expected):
    agent = generated("a stingy CFO", DRAFT | {"name": name})
    assert (agent.id, agent.name) == expected


@pytest.mark.parametrize("name", ["Tech Lead", "Devil", "User", "Human", "Auto", "Facilitator"])
def test_a_draft_is_numbered_if_it_could_be_taken_for_someone_else(registry, name):
    draft = generated("a twin", DRAFT | {"name": name})
    second = distinct(draft, registry.crew())
    assert (second.id, second.name) == (f"{slug(name)}-2", f"{name} 2")
    assert parse_agent(second.id, second.text) == second
    assert distinct(draft, [*registry.crew(), second]).name == f"{name} 3"


async def test_generating_an_agent_needs_a_description_and_a_role():
    for description in (" \n", "x" * 2_001):
        with pytest.raises(BadInput):
            await generate_agent(FakeCaller(DRAFT), None, description, None)
    with pytest.raises(InvalidReply):
        generated("a CFO", {"name": "CFO", "role": ["a list"]})


@pytest.mark.parametrize(
    ("description", "setting", "language"),
    [("깐깐한 재무 이사 " * 150, None, "Korean"), ("a CFO", "Spanish", "Spanish")],
    ids=["detected", "set"],
)
async def test_the_generator_prompt_fits_and_names_the_language(description, setting, language):
    caller = FakeCaller(DRAFT, 400)
    await generate_agent(caller, None, description, setting)
    assert caller.request.input_tokens <= 400
    assert caller.request.messages[0].text.endswith(f"Write in {language}.")
    assert list(caller.schema["properties"]) == list(DRAFT)


@pytest.mark.parametrize(("compact", "limit"), [(True, 300), (False, None)])
async def test_only_a_small_model_gets_a_limit_on_each_phrase(compact, limit):
    caller = FakeCaller(DRAFT, compact=compact)
    assert (await generate_agent(caller, None, "a CFO", None)).name == "Stingy CFO"
    assert {it.get("maxLength") for it in caller.schema["properties"].values()} == {limit}


@pytest.mark.parametrize(
    ("answer", "crew"),
    [
        ({"first": "pm", "second": "tech", "third": "-", "fourth": "pm"}, ("pm", "tech")),
        ({"first": "pm", "second": "pm", "third": "-", "fourth": "-"}, ("pm", "devil")),
        ({"agents": ["facilitator", "Tech Lead", "ghost", "PM"]}, ("tech", "pm")),
    ],
)
async def test_a_picked_crew_has_at_least_two_agents_and_no_facilitator(registry, answer, crew):
    assert await pick_crew(FakeCaller(answer), None, "Bikes?", registry.crew(), search) == crew


async def test_a_picked_crew_has_at_most_four_agents_and_must_name_one():
    agents = [parse_agent(letter, "Argue.") for letter in "abcdef"]
    caller = FakeCaller({"agents": list("fedcba")})
    assert await pick_crew(caller, None, "Bikes?", agents, search) == tuple("fedc")
    with pytest.raises(InvalidReply):
        await pick_crew(FakeCaller({"first": "ghost"}), None, "Bikes?", agents, search)


@pytest.mark.parametrize("tokens", [400, 1_200, 8_000])
async def test_of_300_agents_the_first_and_the_best_matches_are_offered(registry, tokens):
    about = "Knows what we should put on the agenda. " * 8
    specialist = parse_agent("specialist", about)
    crowd = [specialist.model_copy(update={"id": f"specialist-{n}"}) for n in range(300)]
    agents = [*registry.crew(), *crowd, parse_agent("keeper", "Keeps a beehive.")]
    caller = FakeCaller({"first": "keeper"}, tokens)
    await pick_crew(caller, None, "Should we put beehives on the roof? " * 100, agents, search)
    offered = caller.schema["properties"]["first"]["enum"]
    assert caller.request.input_tokens + estimate_tokens(json.dumps(offered)) <= tokens
    assert offered[:2] == ["devil", "keeper"]
    assert all(f"\n{it}: " in caller.request.messages[0].text for it in offered)


@pytest.mark.parametrize(
    "text", ["a stingy CFO", "stingy CFO", "a project manager", "깐깐한 재무 이사", "ケチな経理"]
)
def test_a_phrase_is_taken_as_a_description_of_a_new_agent(registry, text):
    assert registry.is_description(text)


@pytest.mark.parametrize(
    "text", ["", "devl", "Tech  Lead", "Tech Leed", "the tech lead", "devil, tech", "@PM", "nobody"]
)
def test_an_agents_name_or_a_typo_of_it_is_not_a_description(registry, text):
    assert not registry.is_description(text)
