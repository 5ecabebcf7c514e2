"""An HTML page's title and main text, without its menus, banners and scripts."""

from collections.abc import Iterator

import trafilatura
import webencodings
from bs4.dammit import EncodingDetector

from bcrew_adapters.sources.formats import Part, Text, Title, Unreadable


def read(data: bytes, charset: str) -> Iterator[Part]:
    declared = charset or EncodingDetector.find_declared_encoding(data, is_html=True) or ""
    encoding = webencodings.lookup(declared)
    try:
        html = webencodings.decode(data, encoding or "utf-8", "replace" if encoding else "strict")[
            0
        ]
    except UnicodeDecodeError:
        raise Unreadable("not_utf8") from None
    # A fragment, such as a table alone, is not taken for a page without these tags.
    tree = trafilatura.load_html(html if "<html" in html.lower() else f"<html>{html}</html>")
    if tree is not None:
        yield Title(tree.findtext(".//title") or "")
        yield Text(trafilatura.extract(tree, output_format="markdown", favor_recall=True) or "")
