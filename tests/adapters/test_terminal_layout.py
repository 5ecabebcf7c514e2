import pytest
from rich.console import Console
from rich.text import Text

from bcrew_adapters.terminal.layout import styled, wrapped


def bold_in(line):
    return [line.plain[it.start : it.end] for it in line.spans if "bold" in str(it.style)]


@pytest.mark.parametrize(
    ("markdown", "shown", "bold"),
    [
        ("**Do it.** Then **a** wait", "Do it. Then a wait", ["Do it.", "a"]),
        ('**"자전거"**로 배달', '"자전거"로 배달', ['"자전거"']),
        ("* **Cost:** *low*", "• Cost: low", ["Cost:"]),
        ("2**8 + 3**2 * 4 and `**kwargs**`", "2**8 + 3**2 * 4 and `**kwargs**`", []),
        ("```py\n# **x**\n```", "  # **x**", []),
        ("[red]a[/] &#27;[2J [b](http://x)", "[red]a[/] &#27;[2J [b](http://x)", []),
    ],
)
def test_emphasis_loses_its_marks_and_all_else_stays_as_written(markdown, shown, bold):
    [line] = styled(markdown)
    assert (line.plain, bold_in(line)) == (shown, bold)


def test_a_heading_is_bold():
    assert [(line.plain, line.style) for line in styled("## Steps")] == [("Steps", "bold")]


@pytest.mark.parametrize("text", ["Go **", "Go **by b", "Go **by bike*", "Go **by bike**"])
def test_bold_that_is_still_arriving_shows_no_marks(text):
    assert "*" not in styled(text, growing=True)[0].plain


def test_list_items_hang_and_wide_letters_count_double():
    text = Text("10. 자전거 배달을 먼저 시험하세요\n\n  • one two three four five")
    assert [line.plain for line in wrapped(text, Console(), 18)] == [
        *("10. 자전거 배달을", "    먼저", "    시험하세요", ""),
        *("  • one two three", "    four five"),
    ]
