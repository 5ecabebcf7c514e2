import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bcrew_agents.drafting import Drafting
from bcrew_agents.names import distinct, slug
from bcrew_agents.parsing import parse_agent
from bcrew_agents.picking import Picking
from bcrew_agents.roster import Roster
from bcrew_engine.errors import BadInput, InvalidReply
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


@pytest.fixture
def roster(tmp_path):
    return Roster.load(tmp_path)


def test_a_draft_becomes_a_file_that_reads_back_as_the_same_agent():
    agent = Drafting("a stingy CFO", None).read(DRAFT)
    assert (agent.id, agent.label, agent.role) == ("stingy-cfo", "🧾 Stingy CFO", DRAFT["role"])
    assert agent.interests == "- Money is spent\n- A price is guessed"
    assert all(part in agent.text for part in ("a stingy CFO", "Curt.", "invoice", "Who signs"))
    assert parse_agent(agent.id, agent.text) == agent


@settings(max_examples=60)
@given(st.lists(st.lists(st.sampled_from(TRICKS)).map("".join), min_size=10, max_size=10))
def test_no_text_sets_a_provider_a_model_or_a_path(texts):
    fields = dict(zip(DRAFT, texts, strict=False)) | {"provider": "local", "id": "../x"}
    agent = Drafting(texts[-1] + "x", None).read(fields | {"role": fields["role"] + "x"})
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
def test_code_names_the_agent(name, expected):
    agent = Drafting("a stingy CFO", None).read(DRAFT | {"name": name})
    assert (agent.id, agent.name) == expected


@pytest.mark.parametrize("name", ["Tech Lead", "Devil", "User", "Human", "Auto", "Facilitator"])
def test_a_draft_is_numbered_if_it_could_be_taken_for_someone_else(roster, name):
    draft = Drafting("a twin", None).read(DRAFT | {"name": name})
    second = distinct(draft, roster.crew())
    assert (second.id, second.name) == (f"{slug(name)}-2", f"{name} 2")
    assert parse_agent(second.id, second.text) == second
    assert distinct(draft, [*roster.crew(), second]).name == f"{name} 3"


def test_a_draft_needs_a_description_and_a_role():
    for description in (" \n", "x" * 2_001):
        with pytest.raises(BadInput):
            Drafting(description, None)
    with pytest.raises(InvalidReply):
        Drafting("a CFO", None).read({"name": "CFO", "role": ["a list"]})


def test_the_drafting_prompt_fits_and_carries_the_language():
    prompt = Drafting("깐깐한 재무 이사 " * 150, None).prompt(400)
    assert (prompt.tokens <= 400, prompt.tail.endswith("Write in Korean.")) == (True, True)
    assert Drafting("a CFO", "Spanish").prompt(400).tail.endswith("Write in Spanish.")


@pytest.mark.parametrize(
    ("answer", "crew"),
    [
        ({"first": "pm", "second": "tech", "third": "-", "fourth": "pm"}, ("pm", "tech")),
        ({"first": "pm", "second": "pm", "third": "-", "fourth": "-"}, ("pm", "devil")),
        ({"agents": ["facilitator", "Tech Lead", "ghost", "PM"]}, ("tech", "pm")),
    ],
)
def test_a_pick_has_two_agents_at_least_and_no_facilitator(roster, answer, crew):
    assert Picking("Bikes?", roster.crew()).read(answer) == crew


def test_a_pick_has_four_at_most_and_must_name_someone():
    form = Picking("Bikes?", [parse_agent(letter, "Argue.") for letter in "abcdef"])
    assert form.read({"agents": list("fedcba")}) == tuple("fedc")
    with pytest.raises(InvalidReply):
        form.read({"first": "ghost"})


@pytest.mark.parametrize("tokens", [400, 1_200, 8_000])
def test_of_300_candidates_the_first_and_the_nearest_are_offered(roster, tokens):
    crowd = [parse_agent(f"specialist-{n}", f"Knows subject {n}. " * 50) for n in range(300)]
    keeper = parse_agent("keeper", "Keeps beehives.")
    topic = "Should we put beehives on the roof? " * 100
    prompt = Picking(topic, [*roster.crew(), *crowd, keeper]).prompt(tokens)
    offered = prompt.schema["properties"]["first"]["enum"]
    assert prompt.tokens + estimate_tokens(json.dumps(offered)) <= tokens
    assert offered[:2] == ["devil", "keeper"]
    assert all(f"\n{agent_id}: " in prompt.shared for agent_id in offered)


@pytest.mark.parametrize(
    "text", ["a stingy CFO", "stingy CFO", "a project manager", "깐깐한 재무 이사", "ケチな経理"]
)
def test_a_phrase_describes_a_new_agent(roster, text):
    assert roster.is_description(text)


@pytest.mark.parametrize(
    "text", ["", "devl", "Tech  Lead", "Tech Leed", "the tech lead", "devil, tech", "@PM", "nobody"]
)
def test_a_name_or_a_slip_of_one_describes_nobody(roster, text):
    assert not roster.is_description(text)
