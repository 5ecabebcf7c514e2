"""Reading modes from Markdown files."""

import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bcrew.i18n import error_text
from bcrew_agents.mode_files import ModeRegistry, parse_mode
from bcrew_engine.errors import BadInput
from bcrew_engine.types import Mode

BUILT_IN = ["decide", "ideas", "premortem", "review"]


def parsed(text, mode_id="own"):
    return parse_mode(mode_id, text, "modes/own.md")


@pytest.fixture
def load(tmp_path):
    def with_files(**files):
        for name, data in files.items():
            (tmp_path / f"{name}.md").write_bytes(data)
        return ModeRegistry.load(tmp_path)

    return with_files


def test_the_built_in_modes_are_read_whole(load):
    files = load().modes
    assert list(files) == BUILT_IN
    for file in files.values():
        texts = [file.when_to_use, file.mode.aim, file.mode.debate, file.mode.notes]
        assert len({"", *texts, file.mode.answer}) == 6
    assert [it for it in files if files[it].mode.has_matrix] == ["decide"]
    assert [it for it in files if files[it].mode.collects_ideas] == ["ideas"]
    assert files["ideas"].joins == ("wildcard",)
    assert files["ideas"].mode.techniques[1].startswith("Analogy.")


def test_the_example_in_the_docs_is_a_mode():
    page = (Path(__file__).parents[2] / "docs/modes.md").read_text("utf-8")
    file = parsed(re.search(r"```markdown\n(.*?)```", page, re.DOTALL)[1])
    assert (file.joins, file.mode.notes) == (("wildcard",), "")
    assert file.mode.answer.startswith("Give the five")


@pytest.mark.parametrize("title", ["", "# Haiku\n", "# Notes\n"])
def test_plain_prose_guides_the_speeches_the_notes_and_the_answer(title):
    prose = "Write haiku.\nIdeas: the bolder the better.\n\n```\n## Answer\n```"
    mode = parsed(title + prose, "notes").mode
    assert mode == Mode(id="notes", debate=prose, notes=prose, answer=prose, has_matrix=False)


def test_text_under_an_unknown_heading_or_among_the_metadata_is_kept():
    mode = parsed("## Metadata\nideas: yes\ntone: dry\n## Answer\nA list.\n## Never\nPuns.").mode
    assert mode.debate == mode.notes == "## Never\nPuns.\n\ntone: dry"
    assert mode.answer == f"A list.\n\n{mode.debate}"


def test_a_template_stays_in_its_section_even_if_it_uses_our_headings():
    template = "Like this:\n### Verdict\n### Notes\n```\n## Aim\n```"
    mode = parsed(f"## Answer\n{template}\n## Debate\nArgue.").mode
    assert (mode.answer, mode.debate, mode.notes, mode.aim) == (template, "Argue.", "", "")


@pytest.mark.parametrize(
    "text",
    [
        "## METADATA\n- **Matrix:** Yes\n- joins: `cfo`, pm\n## 🎯 Aim:\nWin.",
        "---\nmatrix: true\njoins: [cfo, pm]\n---\n# Aim\nWin.",
        "---\nMatrix: 'on'\njoins:\n  - cfo\n  - pm\n---\n# Own\n### aim\nWin.",
        "# Own\nmatrix: yes # for now\njoins: cfo,pm\n\n## Aim\nWin.",
        "# Own\n## Metadata\nmatrix: yes\njoins:\n- cfo\n- pm\n\nAim\n---\nWin.",
        "Own\n===\n\n## Metadata\nmatrix: yes\njoins: cfo, pm\n## Aim\nWin.\n## Aim",
    ],
)
def test_metadata_and_headings_are_read_as_people_write_them(text):
    file = parsed(text)
    assert (file.mode, file.joins) == (Mode(id="own", aim="Win."), ("cfo", "pm"))


@pytest.mark.parametrize(
    "text", ["- Flip\n  it.\n* Shrink.", "1. Flip it.\n2) Shrink.", "Flip\nit.\n\nShrink."]
)
def test_techniques_are_the_items_of_a_list_or_else_paragraphs(text):
    assert parsed(f"## Techniques\n{text}").mode.techniques == ("Flip it.", "Shrink.")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_users_file_adds_or_replaces_a_mode_in_any_usual_encoding(load, encoding):
    data = "## Answer\r\n세 줄로.\r\n".encode(encoding)
    registry = load(Ideas=data, brief=data)
    assert list(registry.modes) == [*BUILT_IN, "brief"]
    assert registry.get("IDEAS").mode.answer == registry.get("brief").mode.answer == "세 줄로."


@pytest.mark.parametrize(
    ("data", "fix"),
    [
        (b" \n", "describe the mode"),
        (b"<!-- later -->", "describe the mode"),
        (b"caf\xe9", "save it again as UTF-8"),
        (b"x" * 300_000, "for a mode: shorten it"),
        (b"## Metadata\nmatrix: maybe", "make it yes or no"),
        (b"---\na: " + b"[" * 50 + b"\n---\nHi", "write it out flat"),
    ],
    ids=["empty", "comment", "latin-1", "huge", "switch", "yaml"],
)
def test_a_broken_file_is_named_with_its_fix_and_leaves_the_other_modes(load, data, fix):
    registry = load(decide=data, own=data)
    assert (list(registry.modes), registry.own) == (BUILT_IN, set())
    for name in ("decide", "own"):
        with pytest.raises(BadInput) as raised:
            registry.get(name)
        assert re.search(rf"modes/{name}\.md.*{fix}", error_text(raised.value))


def test_a_file_cannot_be_called_auto(load):
    assert load(auto=b"Be brief.").broken["auto"].code == "agents.reserved"


PIECES = [
    "\n",
    "# ",
    "## ",
    "### ",
    "Answer",
    "Metadata",
    "Techniques",
    "```",
    "---",
    "- ",
    "joins:",
]


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=12))
def test_a_last_paragraph_is_never_lost_whatever_comes_before_it(pieces):
    assert "Keep me." in parsed("".join(pieces) + "\n\nKeep me.").mode.model_dump_json()
