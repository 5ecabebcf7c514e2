import asyncio

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from bcrew_engine.debate.output_filter import OutputFilter
from bcrew_engine.debate.schemas import bid_schema
from bcrew_engine.debate.state import Retraction
from bcrew_engine.errors import InvalidReply
from bcrew_engine.structured import parse_reply
from bcrew_engine.text import unopened_reasoning_end
from standins.debates import AGENTS, debate_of, fresh, reply, until


def streamed(raw, agent="tech", **options):
    """Filter a character at a time, checking that nothing once shown is taken back."""
    output = OutputFilter(debate_of(reply()), AGENTS[agent], **options)
    final = output.apply(raw, complete=True).text
    shown = ""
    for end in range(len(raw) + 1):
        before, (shown, over) = shown, output.apply(raw[:end], complete=False)
        assert shown.startswith(before)
        assert final == shown if over else final.startswith(shown)
    return final


def read_bid(raw, agent):
    return parse_reply(raw, bid_schema(agent, compact=False)).to_bid(agent, debate_of())


@pytest.mark.parametrize(
    ("raw", "clean"),
    [
        ("It takes a week.\n\n**PM:** Agreed, ship it.\nUser: great", "It takes a week."),
        ("A week.\n📋 Product Manager (nodding): yes", "A week."),
        ("일주일 걸립니다.\nMina: 좋아요", "일주일 걸립니다."),
        ("A week.\nPM, is a week fine?", "A week.\nPM, is a week fine?"),
        ("PM: is a week fine? I hope so.", "PM: is a week fine? I hope so."),
        ("PM: your trial is too small.", "PM: your trial is too small."),
        ("**PM:** Ship it. Now.", ""),
        ("A week.\nProduct Manager: that is slow. Cut it.",) * 2,
        ("A week.\nPM: Agreed.\nDevil's Advocate: No.", "A week."),
        ("A week.\nPM: Agreed.\nTech Lead: Thanks.", "A week."),
        ("A week.\nUser: great", "A week."),
        ("A week.\nUser: what can you spend?",) * 2,
        ("Use `Box<think>` here.",) * 2,
        ("End it with `</think>` here.",) * 2,
        (
            "<topic>\nBikes?\n</topic>\nThe agents: A.\n<transcript>\nPM: Hi\n</transcript>\nNo.",
            "No.",
        ),
        ("<topic>Bikes?</topic> No.", "No."),
        ("<topic>Bikes?</topic>\n<transcript>\nPM: Hi", ""),
        ("No.\n</transcript>\nYou have the floor.", "No."),
        ("Tech Lead: **Tech Lead:** Ten cafes.\nRisk: churn.", "Ten cafes.\nRisk: churn."),
        ("🔧 **tech**: **Buy** it.", "**Buy** it."),
        ("<think>maybe 2, no 5</think>Try a waitlist.", "Try a waitlist."),
        ("Try it. <think> is a tag.",) * 2,
        ("<THINK>only this", ""),
        ("If a <b then <t", "If a <b then <t"),
        ("Like so:\n```yaml\nuser: mina\n```\nDone.", "Like so:\n```yaml\nuser: mina\n```\nDone."),
        ("Red\x1b[31m\x07 text\r\n", "Red text"),
        ("Tech", "Tech"),
        ("Strip the `<think>` tag first.", "Strip the `<think>` tag first."),
        ("A week.\n- **PM:** Agreed.", "A week."),
        ("Two:\n- PM: too slow\n- cost", "Two:\n- PM: too slow\n- cost"),
        ("A week.\n### 📋 Product Manager\nAgreed.", "A week."),
        ("It takes a week. PM: Agreed. User: great", "It takes a week."),
        ("A week. PM: is that fine? Say so.", "A week. PM: is that fine? Say so."),
        ("A week.\n\n**PM**\nAgreed.", "A week."),
        ("A week.\n### Product Manager\nAgreed.", "A week."),
        ("**Tech Lead**\nStart small.", "Start small."),
    ],
)
def test_only_the_agents_own_words_are_kept(raw, clean):
    assert streamed(raw) == clean


def test_a_summary_may_report_others_under_their_names():
    raw = "Facilitator: We will try it.\nTech Lead: feasible.\nUser: 730 euros."
    assert streamed(raw, "facilitator", summary=True) == raw.removeprefix("Facilitator: ")


PIECES = [
    "PM",
    "Tech Lead",
    "tech",
    ":",
    "**",
    "_",
    "\n",
    " ",
    "<think>",
    "</think>",
    "<",
    "(",
    ")",
]
PIECES += ["```", "Yes", "네", "?", ".", "🔧", "-", "User", "<topic>", "</transcript>", ". ", "#"]


@settings(max_examples=400)
@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_what_was_shown_while_streaming_is_what_is_stored(raw):
    assume(not any(unopened_reasoning_end(raw[:end]) for end in range(len(raw) + 1)))
    assert not streamed(raw).startswith("<think>") or not raw.lstrip().startswith("<think>")


def test_a_small_models_speech_ends_with_the_sentence_that_reaches_its_length():
    assert streamed("One two. Three four five. Six.", max_words=4) == "One two. Three four five."
    assert streamed('He said "one two three." Four.', max_words=4) == 'He said "one two three."'
    assert streamed("- One two\n- three four five\n- six", max_words=5).endswith("four five")


@pytest.mark.parametrize(
    ("raw", "score"),
    [
        ('{"point": "Rain", "move": "object", "score": 85}', 85),
        (" 40 ", 40),
        ("Score: 85/100", 85),
        ("**Score:** 7/10", 70),
        ('```json\n{"score": "62", "point": "x"}\n```', 62),
        ('<think>{"score": 2}</think>{"Score": 55.0}', 55),
        ("0", 0),
        ('{"score": 2}?</think>{"score": 55}', 55),
    ],
)
def test_an_unambiguous_bid_is_read(raw, score):
    assert read_bid(raw, AGENTS["pm"]).score == score


@pytest.mark.parametrize(
    "raw",
    [
        "high",
        "900",
        "",
        "-5",
        "0.8",
        "score: 60-70",
        "Score: 10, or score: 90",
        "<think>50",
        '{"score": true}',
    ],
)
def test_any_other_bid_is_invalid(raw):
    with pytest.raises(InvalidReply):
        read_bid(raw, AGENTS["pm"])


def test_only_the_facilitator_may_conclude():
    raw = '{"score": 90, "move": "conclude", "point": "Done\\nhere"}'
    assert read_bid(raw, AGENTS["pm"]).move == "build"
    bid = read_bid(raw, AGENTS["facilitator"])
    assert (bid.move, bid.point) == ("conclude", "Done here")


def test_an_id_that_is_an_ordinary_heading_cuts_no_speech():
    security = AGENTS["pm"].model_copy(update={"id": "security", "name": "Security Reviewer"})
    output = OutputFilter(debate_of(crew=(*AGENTS.values(), security)), AGENTS["tech"])
    own = "Two risks.\n**Security:** tokens leak."
    assert output.apply(f"{own}\n**Security Reviewer:** yes", complete=True) == (own, True)


async def test_reasoning_that_only_a_closing_tag_ends_is_taken_back_and_then_waited_out(stage):
    shown = asyncio.Event()
    stage.model.says = lambda call: ["maybe 2, no 5", shown, "</thi", f"nk>{fresh()}"]
    running = await stage.start(max_turns=2)
    await until(lambda: stage.publisher.frames)
    shown.set()
    debate = await running
    assert [said.text[:5] for said in debate.messages] == ["Alpha"] * 2
    assert len(stage.publisher.of(Retraction)) == 1
