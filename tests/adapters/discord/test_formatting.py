import pytest
from hypothesis import given
from hypothesis import strategies as st

from bcrew_adapters.chat.platform import Post
from bcrew_adapters.discord import formatting
from bcrew_adapters.discord.formatting import clip, from_markdown, plain
from standins.discord_state import shown, units

TABLE = "| Way | Cost |\n|---|--:|\n| Bike | **Low** |\n| 트럭 | `a\\|b` | extra |"
MARKS = st.lists(
    st.sampled_from([*"*_`~|\\<>@#-[]()! \n🚲가a", "```", "<@1>", "|-|\n", "1. "]), max_size=40
).map("".join)


@pytest.mark.parametrize(
    "text",
    [
        "**Bold**, *slanted*, ~~gone~~, snake_case and 2 < 3.",
        "## Plan\n\n1. One\n   - two\n\n> Quoted [link](https://example.com)",
        "```python\n| a | b |\n|---|---|\n#### @everyone\n```",
        "Use `<@1> || ![a](b)` here.",
    ],
)
def test_what_discord_renders_is_left_alone(text):
    assert from_markdown(text) == text


@pytest.mark.parametrize(
    ("text", "converted"),
    [
        (TABLE, "- **Way**: Bike · **Cost**: **Low**\n- **Way**: 트럭 · **Cost**: `a\\|b` · extra"),
        ("| Way | Cost |\n|---|---|", "**Way** · **Cost**"),
        ("> | A |\n> |---|\n> | 1 |", "> - **A**: 1"),
        ("#### Deep", "**Deep**"),
        ("Title\n=====", "**Title**"),
        ("a\n\n***\n\nb", "a\n\n────────────\n\nb"),
        ("- [ ] buy\n- [x] bake", "- ☐ buy\n- ☑ bake"),
        ("![map](https://a.example/m.png)", "[map](https://a.example/m.png)"),
        ("~~~sh\nls\n~~~", "```sh\nls\n```"),
        ("1. ```sh\n   ls\n   ```", "1.\n```sh\nls\n```"),
        ("```py\nunfinished", "```py\nunfinished\n```"),
        ("a || b || c", "a \\|\\| b \\|\\| c"),
        ("-# Also raised a hand", "\\-# Also raised a hand"),
        ("@here <@1> <#2> </ban:3>", "@\u200bhere <\u200b@1> <\u200b#2> <\u200b/ban:3>"),
    ],
)
def test_markdown_that_discord_cannot_render_is_converted(text, converted):
    assert from_markdown(text) == converted


def test_plain_text_has_no_markup_but_keeps_its_addresses():
    assert plain("# a_b\n 1. [x](https://a.example/b_c)") == (
        "\\# a\\_b\n 1\\. \\[x](https://a.example/b_c)"
    )


@given(MARKS)
def test_plain_text_reads_as_typed(text):
    assert shown(plain(text)) == text


@given(MARKS, st.integers(1, 120))
def test_fitted_posts_are_within_the_limit_and_lose_no_word(text, times):
    parts = formatting.fit(Post("a", f"{text}가" * times, footnote="*" * 300))
    assert all(units(formatting.bot_content(part)) <= 2000 for part in parts)
    assert sum(part.text.count("가") for part in parts) >= times


def test_a_table_is_measured_after_its_conversion_to_a_list():
    table = "| A long heading | Another long heading |\n|-|-|\n" + "| 1 | 2 |\n" * 100
    parts = formatting.fit(Post("a", table))
    assert len(table) < 2000
    assert sum(part.text.count("**Another long heading**: 2") for part in parts) == 100
    assert len(parts) == 3


def test_every_preview_of_a_streaming_speech_has_its_code_fences_closed():
    speech = f"결론:\n\n{TABLE}\n\n```py\nx = 1\n```\nDone."
    frames = [from_markdown(speech[:end]) for end in range(len(speech) + 1)]
    assert all(frame.count("```") % 2 == 0 for frame in frames)


def test_names_are_clipped_by_utf16_units():
    assert clip("🚲" * 60, 100) == "🚲" * 49 + "…"
