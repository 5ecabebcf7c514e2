import re
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bcrew_adapters.chat.split import utf16_length
from bcrew_adapters.slack import formatting
from bcrew_adapters.slack.formatting import sections, shortcode, to_plain_text
from standins.slack_rules import WORKSPACE_URL, notified

to_mrkdwn = partial(formatting.to_mrkdwn, workspace_url=WORKSPACE_URL)
PAST = f"{WORKSPACE_URL}archives/C1/p17"


@pytest.mark.parametrize(
    ("markdown", "mrkdwn"),
    [
        ("**a** *b* ~~c~~ `d<e` ***f***", "*a* _b_ ~c~ `d&lt;e` _*f*_"),
        ("**자전거**는 我们**不**买", "*자전거*\u200b는 我们\u200b*不*\u200b买"),
        ("# The **plan**\none\ntwo\n\nthree", "*The plan*\n\none\ntwo\n\nthree"),
        ("- a\n  - b\n- c\n\n3. d\n4. e", "• a\n    • b\n• c\n\n3. d\n4. e"),
        ("42.", "42. "),
        ("``` make all\n```", "```\nmake all\n```"),
        ("> a\n> - b", "> a\n> • b"),
        ("```py\nif a < b:\n    **c**\n```", "```\nif a &lt; b:\n    **c**\n```"),
        ("| a | b |\n|---|---|\n| 1 | 2 |", "*a* | *b*\n1 | 2"),
        ("a\n\n---\n\nb", "a\n\n———\n\nb"),
        ("[**a** b](https://x.y/?p=1&q=|)", "a b (<https://x.y/?p=1&amp;q=%7C>)"),
        ("![a chart](https://x.y/c.png)", "a chart (<https://x.y/c.png>)"),
        ("[https://bank.example](https://x.y)", "https://bank.example (<https://x.y>)"),
        (f"[Vans?]({PAST})", f"<{PAST}|Vans?>"),
        (f"[Vans?]({PAST}/../../x)", f"Vans? (<{PAST}/../../x>)"),
        ("[a](https://x.slack.com/archives/C1/p1)", "a (<https://x.slack.com/archives/C1/p1>)"),
        ("(see https://x.y/a_(b)), https://x.y.", "(see <https://x.y/a_(b)>), <https://x.y>."),
        ("https://x.y에서", "<https://x.y>에서"),
        ("[all](!channel) [Jo](@U1)", "all (!channel) Jo (@U1)"),
        ("[1]: https://x.y", "[1]: <https://x.y>"),
        ("<b>a</b> &lt;!here&gt;", "&lt;b&gt;a&lt;/b&gt; &lt;!here&gt;"),
        (">" * 30 + " deep", "&gt;" * 30 + " deep"),
        ("a\x00\x1b\ud800b", "ab"),
    ],
    ids=ascii,
)
def test_markdown_becomes_mrkdwn(markdown, mrkdwn):
    assert to_mrkdwn(markdown) == mrkdwn


def test_text_that_grows_unevenly_still_fits():
    text = "plain " * 1000 + "&" * 2000
    pieces = sections(text, to_mrkdwn)
    assert max(map(len, pieces)) <= 3000
    assert to_plain_text("".join(pieces), {}).replace(" ", "") == text.replace(" ", "")


def test_a_long_code_block_is_fenced_in_every_section():
    pieces = sections("```\n" + "a < b\n" * 1000 + "```", to_mrkdwn)
    assert all(piece.startswith("```\n") and piece.endswith("\n```") for piece in pieces)
    assert "".join(pieces).count("a &lt; b") == 1000


FRAGMENTS = [
    *"<>|&*_`[]()!@#\\ \n가😀",
    *["!here", "@U1", "&lt;", "&#60;", "https://x.y", "](", "```", "\n> ", "\n- ", "\n|-|\n"],
]


@given(st.lists(st.sampled_from(FRAGMENTS), max_size=40), st.sampled_from([1, 1, 1, 90]))
def test_any_text_fits_pings_nobody_and_hides_no_address(fragments, times):
    for piece in sections("".join(fragments) * times, to_mrkdwn):
        assert utf16_length(piece) <= 3000
        assert not re.search("<(?!https?://|mailto:)", piece)
        assert not re.search(r"<[^>]*\|", piece)
        assert notified({"text": piece}, {}) == []


@pytest.mark.parametrize(
    ("text", "seen"),
    [
        ("&lt;@U1&gt; &amp;lt;", "<@U1> &lt;"),
        ("<@U1> <@U2|sam> <@U3>", "@R&amp;D @sam @U3"),
        ("<#C1|general> <!here|here> <!subteam^S1|@ops>", "#general @here @ops"),
        (
            "<https://x.y?a&amp;b> <http://x.y|x.y> <mailto:a@x.y|a@x.y>",
            "https://x.y?a&b x.y a@x.y",
        ),
        ("See <https://x.y/2026|the survey>.", "See the survey (https://x.y/2026)."),
        (":+1::skin-tone-3: :our_logo: 1:100:5", "👍🏼 :our_logo: 1:100:5"),
    ],
)
def test_a_message_is_read_as_its_author_saw_it(text, seen):
    assert to_plain_text(text, {"U1": "R&amp;D"}) == seen


@pytest.mark.parametrize(
    ("emoji", "code"),
    [
        ("🎯", ":dart:"),
        ("🤔", ":thinking_face:"),
        ("⚖", ":scales:"),
        ("👩🏽\u200d💻", ":female-technologist:"),
        (":our_logo:", ":our_logo:"),
        ("PM", ":speech_balloon:"),
        ("", ":speech_balloon:"),
    ],
)
def test_an_emoji_gets_a_name_that_slack_knows(emoji, code):
    assert shortcode(emoji) == code
