"""Writes HTML as Markdown, for the readers of pages and of Word files."""

from collections.abc import Iterator

from bs4 import BeautifulSoup, Tag
from markdownify import MarkdownConverter

from bcrew_adapters.sources.formats import table

_WIDEST_SPAN = 100


# The marks of emphasis and escapes would break up words and quotations.
_CONVERTER = MarkdownConverter(
    heading_style="atx",
    bullets="-",
    strip=["b", "strong", "i", "em", "img"],
    escape_asterisks=False,
    escape_underscores=False,
)


def as_markdown(element: Tag) -> str:
    """Tables are written here, since markdownify shifts the cells beside one merged down."""
    page = BeautifulSoup(str(element), "html.parser")
    for found in reversed(page.find_all("table")):  # The inner ones first.
        rows = list(_rows(found))
        text = "; ".join(map(", ".join, rows)) if found.find_parent("table") else table(rows)
        caption = found.caption.get_text() if found.caption else ""
        found.replace_with(page.new_tag("p", string=f"{caption}\n{text}"))
    return _CONVERTER.convert_soup(page).strip()


def _rows(element: Tag) -> Iterator[list[str]]:
    """A cell that is merged down is repeated, so that each row can be read alone."""
    from_above: dict[tuple[int, int], str] = {}
    for number, line in enumerate(element.select(":scope > tr, :scope > * > tr")):
        texts: list[str] = []
        for cell in (*line.find_all(["td", "th"], recursive=False), None):
            while (number, len(texts)) in from_above:
                texts.append(from_above[number, len(texts)])
            if cell:
                words = _CONVERTER.convert(cell.decode_contents()).strip()
                for text in [words] + [""] * (_span(cell, "colspan") - 1):
                    for below in range(1, _span(cell, "rowspan")):
                        from_above[number + below, len(texts)] = text
                    texts.append(text)
        yield texts


def _span(cell: Tag, name: str) -> int:
    value = str(cell.get(name))
    return min(int(value), _WIDEST_SPAN) if value.isdecimal() else 1
