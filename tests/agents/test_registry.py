"""Loading agents' files, and finding agents by name."""

import os

import pytest

from bcrew.i18n import error_text
from bcrew_agents.parser import parse_agent
from bcrew_agents.registry import DEFAULT_CREW, AgentRegistry, named
from bcrew_engine.errors import BadInput

CFO = """\
# Finance Lead

## Metadata
emoji: 💰
color: #112233
provider: anthropic
model: claude-haiku-5-5

## Role
Counts the money.

## System Prompt
model: is a word that I use about spreadsheets.

## Interest Criteria
- Costs
"""


def registry(folder, **files):
    for name, content in files.items():
        (folder / f"{name}.md").write_bytes(
            content if isinstance(content, bytes) else content.encode()
        )
    return AgentRegistry.load(folder)


def refusal(action, *arguments):
    with pytest.raises(BadInput) as caught:
        action(*arguments)
    return error_text(caught.value)


def test_the_built_in_agents_are_complete_and_distinct(tmp_path):
    loaded = registry(tmp_path)
    assert tuple(agent.id for agent in loaded.crew()) == DEFAULT_CREW
    agents = loaded.agents.values()
    for field in ("name", "emoji", "color", "role", "interests"):
        assert len({getattr(agent, field) for agent in agents} - {""}) == 10
    assert all(f"emoji: {it.emoji}\ncolor: {it.color}\n" in it.text for it in agents)


def test_every_part_of_a_file_is_read():
    assert parse_agent("cfo", CFO).model_dump() == {
        "id": "cfo",
        "name": "Finance Lead",
        "emoji": "💰",
        "color": "#112233",
        "provider": "anthropic",
        "model": "claude-haiku-5-5",
        "role": "Counts the money.",
        "interests": "- Costs",
        "text": CFO.strip(),
    }


def test_an_agent_file_needs_nothing_but_text():
    agent = parse_agent("old-sailor", "You distrust every plan.")
    assert (agent.name, agent.role, agent.model) == ("Old Sailor", "You distrust every plan.", None)
    assert agent.emoji
    assert len(agent.color) == 7


@pytest.mark.parametrize(
    "saved", [CFO.encode("utf-8-sig"), CFO.encode("utf-16"), CFO.replace("\n", "\r\n").encode()]
)
def test_a_file_as_windows_saves_it_reads_like_a_clean_one(tmp_path, saved):
    assert registry(tmp_path, CFO=saved).get("cfo") == parse_agent("cfo", CFO)


@pytest.mark.parametrize(
    "line", ["- **Emoji:** :moneybag:", "**emoji**: 💰", "EMOJI:💰  ", 'emoji: "💰"']
)
def test_metadata_is_read_however_it_is_decorated(line):
    assert parse_agent("cfo", CFO.replace("emoji: 💰", line)).emoji == "💰"


def test_a_file_replaces_the_built_in_agent_of_its_name(tmp_path):
    assert registry(tmp_path, devil=CFO).crew()[1].name == "Finance Lead"


@pytest.mark.parametrize(
    ("content", "cause"),
    [("é".encode("latin-1"), "not UTF-8"), (b" \n", "is empty"), (b"x" * 262_145, "256 KB")],
)
def test_a_broken_file_is_named_and_stops_no_other(tmp_path, content, cause):
    loaded = registry(tmp_path, bad=content)
    assert len(loaded.crew()) == 4
    message = refusal(loaded.crew, ["bad"])
    assert "agents/bad.md" in message
    assert cause in message


def test_a_crew_has_one_facilitator_and_accepts_loosely_typed_names(tmp_path):
    crew = registry(tmp_path).crew([" Tech Lead", "@PM", "facilitator", "tech"])
    assert [agent.id for agent in crew] == ["facilitator", "tech", "pm"]


def test_a_crew_has_from_two_to_twelve_agents(tmp_path):
    names = [f"a{n}" for n in range(12)]
    loaded = registry(tmp_path, **dict.fromkeys(names, "Argue."))
    assert len(loaded.crew(names[:11])) == 12
    assert "at most 12" in refusal(loaded.crew, names)
    assert "besides the facilitator" in refusal(loaded.crew, ["facilitator"])


@pytest.mark.parametrize(
    ("line", "model"), [("model: anthropic:x # cheap", "anthropic:x"), ("model: inherit", None)]
)
def test_front_matter_is_read_except_for_other_tools_model_aliases(line, model):
    agent = parse_agent("a", f"---\nemoji: 🐍\n{line}\n---\n# Snake\nHiss.")
    assert (agent.name, agent.emoji, agent.model) == ("Snake", "🐍", model)


def test_a_pipe_or_a_reserved_name_in_the_folder_is_refused(tmp_path):
    os.mkfifo(tmp_path / "pipe.md")
    loaded = registry(tmp_path, user="Argue.", auto="Argue.")
    assert "pipe" in refusal(loaded.get, "pipe")
    assert all("needs another name" in refusal(loaded.get, name) for name in ("user", " Auto"))


def test_two_agents_of_one_name_are_told_apart_in_a_crew(tmp_path):
    files = {"product-manager": "Plan.", "imp": "# Devils Advocate", "me": "# User"}
    crew = registry(tmp_path, **files).crew(["pm", "devil", *files])
    assert [agent.name for agent in crew[3:]] == [
        "Product Manager 2",
        "Devils Advocate 2",
        "User 2",
    ]
    assert named("product manager", crew).id == "pm"


def test_the_error_for_an_unknown_name_stays_short_with_many_agents(tmp_path):
    loaded = registry(tmp_path, **{f"expert-{n}": "Argue." for n in range(100)})
    assert len(refusal(loaded.get, "zzz")) < 300
