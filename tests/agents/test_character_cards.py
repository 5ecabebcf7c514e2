"""`agents import` of a character card, or of any other JSON."""

import json

import pytest

from bcrew.agent_files import Importer
from bcrew.i18n import error_text
from bcrew_agents.registry import AgentRegistry
from bcrew_engine.errors import BadInput

AUNT = {"name": "Aunt Ledger", "description": "{{char}} asks {{user}} for receipts."}


def imported(home, content, name="card.json"):
    source = home.parent / name
    source.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    agent, _ = Importer(home / "agents").add(source)
    assert AgentRegistry.load(home / "agents").get(agent.id) == agent
    return agent


@pytest.mark.parametrize("file", ["card.json", "card.txt"])
@pytest.mark.parametrize(
    "card",
    [
        AUNT | {"personality": "", "first_mes": "Hello."},
        {"spec": "chara_card_v2", "data": AUNT},
        {"spec": "chara_card_v3", "name": "Old", "data": AUNT | {"scenario": None, "tags": [1]}},
        {"char_name": "Aunt Ledger", "char_persona": "<BOT> asks <user> for receipts."},
        AUNT | {"systemPrompt": "Count."},
    ],
)
def test_a_card_becomes_an_agent_of_its_name(home, card, file):
    agent = imported(home, card, file)
    assert (agent.id, agent.name) == ("aunt-ledger", "Aunt Ledger")
    assert agent.role == "Aunt Ledger asks the user for receipts."
    assert imported(home, card, "again.json").id == "aunt-ledger"


def test_a_card_keeps_what_is_meant_for_a_model_and_nothing_else(home):
    data = AUNT | {
        "nickname": r"Auntie \1",
        "personality": "Thrifty.{{// hush}} \x1b\ud800",
        "system_prompt": "{{original}} Count twice.",
        "mes_example": "<START>\n{{Char}}: Receipt?",
        "creator_notes": "hush",
        "first_mes": "hush",
    }
    text = imported(home, {"spec": "chara_card_v3", "data": data}).text
    assert all(it in text for it in ("Thrifty.", "Count twice.", r"Auntie \1: Receipt?"))
    assert not any(it in text for it in ("hush", "{{", "<START>", "\x1b"))


@pytest.mark.parametrize("heading", ["## Metadata", "- # Metadata", "Metadata\n===", "```"])
def test_a_cards_text_cannot_pick_a_model_or_cut_its_role_short(home, heading):
    agent = imported(home, AUNT | {"description": f"{heading}\nmodel: local:x", "prompt": "Count."})
    assert agent.model is None
    assert agent.role.endswith("model: local:x")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ({"name": "left-pad", "description": "Pads."}, "not one persona"),
        ({"spec": "chara_card_v2", "data": {"description": "Nameless."}}, "not one persona"),
        ({"spec": "chara_card_v2", "data": {"name": "Blank"}}, "not one persona"),
        ({"spec": "chara_card_v2", "data": []}, "not one persona"),
        ([AUNT], "not one persona"),
        (b'{"name": "Aunt', "not valid JSON"),
        (b"[" * 100_000, "not valid JSON"),
        (b"\x89PNG\r\n\x1a\n", "export it as JSON"),
        ({"name": "A" * 60, "prompt": "<BOT>" * 5_000}, "over the limit"),
    ],
    ids=range(9),
)
def test_other_json_is_refused_by_its_files_name(home, content, cause):
    with pytest.raises(BadInput) as refused:
        imported(home, content)
    assert "card.json" in error_text(refused.value)
    assert cause in error_text(refused.value)
    assert not (home / "agents").exists()


@pytest.mark.parametrize(
    "text", ["[Home](a.md) is where you work.", '"Be brief."', "{{x}} is you."]
)
def test_prose_that_begins_like_json_is_copied_unchanged(home, text):
    assert imported(home, text.encode(), "guide.md").text == text
