"""Files written for other tools. Each sample is our own, with a trait that real ones have."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bcrew_agents.markdown import YamlTooComplex
from bcrew_agents.parser import parse_agent
from bcrew_engine.text import printable

CLAUDE = """\
---
name: graphql-tester
description: Use this agent when a schema changes. Watches for: slow joins. Examples:\\n<example>x
tools: Read, Bash
model: opus
---

You are a tireless tester of GraphQL services.

- Model: the one in the repository

```sh
# Not a title
```

## Plan format

# Plan for [feature]
"""
COPILOT = """\
---
description: 'I doubt the team''s dates'
name: ".NET Calendar Cynic"
model: ["Big Model 5 (copilot)", "other:small"]
---
# Scheduling mode instructions

**When to use:**
- A date is promised
"""
AGENCY = """\
---
name: Harbour Pilot
description: >-
  Brings ships in.
  Knows the tides.
color: sea-green
emoji: ⚓
---
# Harbour Pilot Agent Personality

## \x1f>à Your Core Mission
### 🌊 Read the water
- In detail
### 2. Board safely
### Hand over
"""
SKILL = """\
---
name: crew-agent-cook
description: Cook for menus. Use when the user asks for Ada
---
# Ada — Head Cook

## Overview
Run `{root}/setup.py` first.
"""
BMAD_BLOCK = """\
activation:
  - STEP 1: greet: then wait
agent:
  name: Noor
  title: Surveyor
  icon: 🧮
  whenToUse: Use for land, and for boundaries
persona:
  role: Measures twice
# a comment at the margin
commands:
  - help: Show these
"""
BMAD = f"<!-- A tool -->\n\n# surveyor\n\nRead.\n\n## DEFINITION\n\n```yaml\n{BMAD_BLOCK}```"
BMAD_YAML = (
    "agent:\n  metadata:\n    name: Noor\n    icon: 🧮\n  persona:\n    role: Measures twice"
)
BMAD_XML = """\
---
name: "surveyor"
description: "Surveyor"
---
```xml
<agent id="a/b.md" name="Noor" title="Surveyor" icon="🧮" capabilities="land &amp; sea">
  <persona><role>Measures twice</role></persona>
</agent>
```
"""
JAPANESE = """\
---
name: planner
description: 旅の計画の専門家。
model: haiku
---
あなたは旅の計画を立てます。

## あなたの役割
- 道順を決める
"""
BOMB = "a0: &a0 [x]\n" + "".join(
    f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(9)
)


@pytest.mark.parametrize(
    ("text", "label", "role", "interests"),
    [
        (
            CLAUDE,
            "🧪 GraphQL Tester",
            "You are a tireless tester of GraphQL services.",
            "- When a schema changes.",
        ),
        (COPILOT, "🦄 .NET Calendar Cynic", "I doubt the team's dates", "- A date is promised"),
        (
            AGENCY,
            "⚓ Harbour Pilot",
            "Brings ships in. Knows the tides.",
            "- Read the water\n- Board safely\n- Hand over",
        ),
        (SKILL, "🦄 Ada", "Cook for menus.", "- When the user asks for Ada"),
        (BMAD, "🧮 Noor", "Surveyor. Measures twice", "- For land, and for boundaries"),
        (BMAD_YAML, "🧮 Noor", "Measures twice", ""),
        (BMAD_XML, "🧮 Noor", "Surveyor. Measures twice", "- Land & sea"),
        (JAPANESE, "📅 Planner", "旅の計画の専門家。", "- 道順を決める"),
    ],
    ids=["claude", "copilot", "agency", "skill", "bmad", "bmad-yaml", "bmad-xml", "japanese"],
)
def test_a_persona_gets_a_name_a_role_and_interests_but_no_model(text, label, role, interests):
    agent = parse_agent("x", text)
    assert (agent.label, agent.role, agent.interests) == (label, role, interests)
    assert (agent.provider, agent.model, agent.text) == (None, None, printable(text).strip())


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("---\nname: night-nurse\n---\n# Purpose\nCare.", "Night Nurse"),
        ("---\nname: nurse\n---\n# 🩺 Night Nurse Agent\nCare.", "Night Nurse"),
        ("---\nname: travel-agent\n---\n# Travel Agent\nBook.", "Travel Agent"),
        ("---\ndescription: Cares.\n---\nCare.", "UX Nurse"),
        ("---\nNAME : Nurse Mode Instructions\n---", "Nurse"),
        ("# Travel Agent — Europe\nBook.", "Travel Agent — Europe"),
        ("Night Nurse\n===\nCare.", "Night Nurse"),
        ("---\n# Night Nurse\nCare.\n\n---\nMore.", "Night Nurse"),
        ("---\nname: a\n---\n# Fed: Up\n## Interest Criteria\n- Food", "Fed: Up"),
    ],
)
def test_the_name_comes_from_the_best_place_that_has_one(text, name):
    assert parse_agent("ux-nurse.agent", text).name == name


@pytest.mark.parametrize(
    ("value", "color"), [("#f50", "#FF5500"), ('"#112233" # dark', "#112233"), ("Blue", "#3B82F6")]
)
def test_a_colour_is_a_code_or_a_name(value, color):
    assert parse_agent("x", f"---\ncolour: {value}\n---\nArgue.").color == color


@pytest.mark.parametrize(
    ("text", "emoji"),
    [("# :moneybag: Cash", "💰"), ("# Cash 👩🏽‍🔬", "👩🏽‍🔬"), ("emoji: 없음\n# Lawyer", "📜")],
)
def test_an_emoji_comes_from_the_title_or_the_profession(text, emoji):
    assert parse_agent("x", text).emoji == emoji


@pytest.mark.parametrize(
    "text",
    [
        f"---\n{BOMB}---\nArgue.",
        f"---\nslip: a: b\n{BOMB}---\nArgue.",
        f"---\nname: {'[' * 100_000}\n---\nArgue.",
        f"---\n{'- ' * 50_000}x\n---\nArgue.",
        "---\n" + "".join(f"{' ' * n}a:\n" for n in range(200)) + "---\nArgue.",
        f"```yaml\n{BOMB}{BMAD_BLOCK}```",
    ],
    ids=["bomb", "after-a-slip", "brackets", "dashes", "indents", "fenced"],
)
def test_a_yaml_bomb_or_very_deep_nesting_is_refused(text):
    with pytest.raises(YamlTooComplex):
        parse_agent("x", text)


LINES = "\n".join((CLAUDE, COPILOT, AGENCY, BMAD, BMAD_XML)).split("\n")
LINES += ['name: "\\e[2J\\ud800"', 'description: "\\e]0;x\\a"', "name: |", "# 😀", "#", "name: '"]


@settings(max_examples=150)
@given(st.lists(st.sampled_from(LINES), max_size=6), st.lists(st.sampled_from(LINES)))
def test_any_mix_of_persona_lines_gives_a_printable_agent(front, body):
    agent = parse_agent("x", "\n".join(["---", *front, "---", *body]))
    assert all((agent.name, agent.emoji, agent.role))
    shown = agent.label + agent.role + agent.interests
    assert shown == printable(shown)


def test_role_and_interest_sections_override_what_was_inferred():
    agent = parse_agent("x", f"{BMAD}\n## Role\nDigs. \n## Interest Criteria\n- Mud  \n- Clay")
    assert (agent.label, agent.role, agent.interests) == ("🧮 Noor", "Digs.", "- Mud\n- Clay")
