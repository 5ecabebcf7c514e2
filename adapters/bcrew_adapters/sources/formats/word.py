"""A Word file as Markdown, with its footnotes and comments, and its tracked changes accepted."""

from collections.abc import Iterator
from io import BytesIO

import mammoth
from bs4 import BeautifulSoup

from bcrew_adapters.sources.formats import Part, Text
from bcrew_adapters.sources.formats.markup import as_markdown

_STYLES = "comment-reference => sup"


def read(data: bytes) -> Iterator[Part]:
    html = mammoth.convert_to_html(BytesIO(data), style_map=_STYLES, convert_image=lambda _: [])
    page = BeautifulSoup(html.value, "html.parser")
    for link in page.select("a[href^='#']"):
        link.unwrap()
    label = ""
    for block in page.find_all(recursive=False):
        if block.name in ("h1", "h2") and block.get_text().strip():
            label = f"section {block.get_text()}"
        elif label and block.find(["li", "dt"], id=True):  # mammoth puts them all at the end.
            label = "notes and comments"
        yield Text(as_markdown(block), label)
