from hypothesis import given
from hypothesis import strategies as st

from bcrew_adapters.chat.split import split, utf16_length


def test_short_text_is_left_alone():
    assert split("One.\n\nTwo.", 20) == ["One.\n\nTwo."]


def test_a_split_prefers_a_paragraph_break():
    assert split("First part.\n\nSecond part. More.", 28) == ["First part.", "Second part. More."]


def test_a_code_fence_is_closed_and_opened_again():
    lines = [f"line{n}" for n in range(30)]
    pieces = split("\n".join(["```py", *lines, "```"]), 60)
    assert all(piece.startswith("```py\n") and piece.endswith("\n```") for piece in pieces)
    assert [line for piece in pieces for line in piece.split("\n")[1:-1]] == lines


@given(st.text("ab 한🚲.\n", max_size=300), st.integers(10, 80))
def test_every_piece_fits_and_nothing_is_lost(text, limit):
    pieces = split(text, limit)
    assert all(utf16_length(piece) <= limit for piece in pieces)
    assert "".join("".join(pieces).split()) == "".join(text.split())


def test_no_piece_has_an_empty_code_block():
    text = "Words before it.\n```py\nfirst = 1\nsecond = 2\n\nthird = 3\n```\nWords after it."
    for limit in range(30, len(text)):
        assert not any("```py\n```" in piece for piece in split(text, limit))
