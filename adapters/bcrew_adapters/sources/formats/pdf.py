"""A PDF's text page by page, and a picture of each page that is a scan.

PDFium reads a page in milliseconds, but knows no cells. pdfplumber finds them from the ruled lines,
and is far slower, so it gets only the pages that have such lines.
"""

from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import cache, partial
from io import BytesIO
from typing import Any

import pdfplumber
import pypdfium2
from pdfplumber.page import Page
from pdfplumber.table import Table
from pypdfium2 import raw

from bcrew_adapters.sources.formats import Part, Picture, Text, Unreadable, image, table

_STAMP_CHARS = 100
"""A scan may carry a little real text, such as a page number or the scanner's name."""
_TABLE_PATHS = range(1, 3_000)
"""More paths than this are a drawing."""
_MOST_TABLE_PAGES = 100
_WORDS: dict[str, Any] = {"x_tolerance_ratio": 0.15}


def read(data: bytes, charset: str) -> Iterator[Part]:
    try:
        pdf = pypdfium2.PdfDocument(data)
    except pypdfium2.PdfiumError as error:
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            raise Unreadable("locked") from None
        raise
    pdf.init_forms()
    slow_pages = cache(lambda: pdfplumber.open(BytesIO(data)).pages)
    table_pages = 0
    for index in range(len(pdf)):
        label = f"p. {index + 1}"
        with closing(pdf[index]) as page:
            # What was typed into a form is not part of the page until it is flattened.
            is_form = bool(pdf.formenv) and page.flatten() == raw.FLATTEN_SUCCESS
        with closing(pdf[index]) as page:
            # PDFium marks a hyphen at the end of a line with U+FFFE.
            text = page.get_textpage().get_text_range().replace("\ufffe", "-")
            if _is_scan(page, text):
                yield Picture(partial(_render, page), label)
            elif not is_form and table_pages < _MOST_TABLE_PAGES and _is_ruled(page):
                table_pages += 1
                try:
                    with closing(slow_pages()[index]) as slow_page:
                        text = _with_tables(slow_page) or text
                except Exception:  # It takes less damage than PDFium, whose text still stands.
                    table_pages = _MOST_TABLE_PAGES
            yield Text(text.replace("\r\n", "\n"), label)


def _is_scan(page: Any, text: str) -> bool:
    if len(text.strip()) > _STAMP_CHARS:
        return False
    if not text.strip():  # Letters may also be drawn as outlines.
        darkest, lightest = (
            page.render(scale=200 / max(page.get_size())).to_pil().convert("L").getextrema()
        )
        return bool(darkest != lightest)
    boxes = [it.get_bounds() for it in page.get_objects([raw.FPDF_PAGEOBJ_IMAGE])]
    covered = sum((right - left) * (top - bottom) for left, bottom, right, top in boxes)
    return bool(covered > page.get_width() * page.get_height() / 3)


def _render(page: Any) -> tuple[str, bytes]:
    return image.encode(page.render(scale=image.LONG_SIDE_PX / max(page.get_size())).to_pil())


def _is_ruled(page: Any) -> bool:
    """Whether it draws anything as tall as a row. Underlines and rules across do not count."""
    boxes = [it.get_bounds() for it in page.get_objects([raw.FPDF_PAGEOBJ_PATH])]
    return len(boxes) in _TABLE_PATHS and any(top - bottom > 6 for _, bottom, _, top in boxes)


def _with_tables(page: Page) -> str:
    """The page's words in their order, with each table as rows. Empty if it has no table."""
    tables = [it for it in page.find_tables() if len(it.rows) > 1 and len(it.columns) > 1]
    if not tables:
        return ""
    text, top, shown = "", 0.0, set()
    for word in page.extract_words(use_text_flow=True, **_WORDS):
        found = next((it for it in tables if _holds(it, word)), None)
        if not found:
            text += (" " if abs(word["top"] - top) < word["height"] / 2 else "\n") + word["text"]
            top = word["top"]
        elif found not in shown:
            shown.add(found)
            rows = (line for cells in found.extract(**_WORDS) for line in _unstacked(cells))
            text, top = f"{text}\n\n{table(rows)}\n", -1e9
    return "" if "(cid:" in text else text  # pdfplumber's mark for a letter that it cannot tell


def _holds(found: Table, word: dict[str, Any]) -> bool:
    x, y = (word["x0"] + word["x1"]) / 2, (word["top"] + word["bottom"]) / 2
    return any(left <= x < right and top <= y < bottom for left, top, right, bottom in found.cells)


def _unstacked(cells: Sequence[str | None]) -> list[Sequence[str | None]]:
    """Rows with no rule between them come as one, in which each cell has a line for each."""
    stacks = [cell.split("\n") for cell in cells if cell]
    if len(stacks) < 2 or len({len(stack) for stack in stacks}) > 1:
        return [cells]
    return [[cell and cell.split("\n")[n] for cell in cells] for n in range(len(stacks[0]))]
