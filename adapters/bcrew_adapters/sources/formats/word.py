"""A Word file as Markdown, with its footnotes and comments, and its tracked changes accepted."""

from collections.abc import Iterator
from io import BytesIO

import mammoth
from bs4 import BeautifulSoup, Tag
from markdownify import MarkdownConverter

from bcrew_adapters.sources.formats import Part, Text, table

_STYLES = "comment-reference => sup"
_CONVERTER = MarkdownConverter(
    heading_style="atx", bullets="-", escape_asterisks=False, escape_underscores=False
)


def read(data: bytes) -> Iterator[Part]:
    html = mammoth.convert_to_html(BytesIO(data), style_map=_STYLES, convert_image=lambda _: [])
    page = BeautifulSoup(html.value, "html.parser")
    for link in page.select("a[href^='#']"):
        link.unwrap()
    for emphasis in page.select("strong, em"):  # Its marks would break up words and quotations.
        emphasis.unwrap()
    label = ""
    for block in page.find_all(recursive=False):
        if block.name in ("h1", "h2") and block.get_text().strip():
            label = f"section {block.get_text()}"
        is_table = block.name == "table"
        yield Text(table(_rows(block)) if is_table else _CONVERTER.convert(str(block)), label)


def _rows(block: Tag) -> Iterator[list[str]]:
    """A cell that is merged down is repeated, so that each row can be read alone."""
    from_above: dict[tuple[int, int], str] = {}
    for number, line in enumerate(block.select(":scope > tr, :scope > * > tr")):
        texts: list[str] = []
        for cell in (*line.find_all(recursive=False), None):
            while (number, len(texts)) in from_above:
                texts.append(from_above[number, len(texts)])
            if cell:
                inner = _CONVERTER.convert(cell.decode_contents())
                for text in [inner] + [""] * (int(str(cell.get("colspan", "1"))) - 1):
                    for below in range(1, int(str(cell.get("rowspan", "1")))):
                        from_above[number + below, len(texts)] = text
                    texts.append(text)
        yield texts
