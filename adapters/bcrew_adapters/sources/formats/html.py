"""An HTML page's main text, without its menus, banners and scripts."""

from collections.abc import Iterator

import trafilatura
import webencodings
from bs4 import BeautifulSoup
from bs4.dammit import EncodingDetector

from bcrew_adapters.sources.formats import Part, Text, Unreadable
from bcrew_adapters.sources.formats.markup import as_markdown

_SHORT_CHARS = 500
"""With less to go on, trafilatura keeps menus and takes tables apart."""
_NOT_CONTENT = "head, script, style, noscript, template, svg, nav, aside, body > footer, [hidden]"


def read(data: bytes, charset: str) -> Iterator[Part]:
    declared = charset or EncodingDetector.find_declared_encoding(data, is_html=True) or ""
    encoding = webencodings.lookup(declared)
    errors = "replace" if encoding else "strict"
    try:
        html, _ = webencodings.decode(data, encoding or "utf-8", errors)
    except UnicodeDecodeError:
        raise Unreadable("not_utf8") from None
    tree = trafilatura.load_html(html)
    main = ""
    if tree is not None:
        main = trafilatura.extract(tree, output_format="markdown", favor_recall=True) or ""
    yield Text(main if len(main) > _SHORT_CHARS else _whole(html))


def _whole(html: str) -> str:
    page = BeautifulSoup(html, "lxml")
    for element in page.select(_NOT_CONTENT):
        element.extract()
    for link in page.select("a"):
        link.unwrap()
    return as_markdown(page)
